"""Chat completions in the forms that servers give them."""

from aiohttp import web

CHAT = [{"role": "system", "content": "You garden."}, {"role": "user", "content": "Slugs?"}]


def choice(finish_reason="stop", usage=None, **message):
    return web.json_response({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage})
