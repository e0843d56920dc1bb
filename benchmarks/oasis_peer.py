"""The benchmark's work in OASIS, in its fastest form: commenting is the only tool on offer.

It runs in OASIS's own environment, so it imports nothing of Threadsim. Arguments: the server's address, the
number of agents and of ticks. It writes the moment at which each tick began, then the end, and the number of
comments, to `result.json`.
"""

import asyncio
import json
import sqlite3
import sys
import time
from pathlib import Path

import oasis
from camel.models import ModelFactory
from camel.types import ModelPlatformType
from camel.utils import BaseTokenCounter
from oasis import ActionType, AgentGraph, LLMAction, ManualAction, SocialAgent, UserInfo

POSTS = 100  # About as many as Threadsim's forum has open. Fewer would make OASIS's prompts longer.


class Estimate(BaseTokenCounter):
    """Spares OASIS the download of a vocabulary, and the time of a real count."""

    def count_tokens_from_messages(self, messages):
        return sum(len(str(message.get("content"))) for message in messages) // 4

    def encode(self, text):
        return [0] * (len(text) // 4)

    def decode(self, token_ids):
        return ""


def population(url, size):
    """Return agents that have a short profile each."""
    platform = ModelPlatformType.OPENAI_COMPATIBLE_MODEL
    model = ModelFactory.create(platform, "stand-in", url=url, api_key="none", token_counter=Estimate())
    about = {"user_profile": "Keeps an allotment", "gender": "woman", "age": 40, "mbti": "ISTJ", "country": "UK"}
    graph = AgentGraph()
    for number in range(size):
        user = UserInfo(f"a{number}", f"a{number}", "A gardener", {"other_info": about}, "reddit")
        tools = [ActionType.CREATE_COMMENT]
        graph.add_agent(SocialAgent(number, user, agent_graph=graph, model=model, available_actions=tools))
    return graph


async def main(url, size, ticks):
    """Open some threads, and let every agent comment in every tick."""
    graph = population(url, size)
    world = oasis.make(graph, oasis.DefaultPlatformType.REDDIT, "oasis.db", semaphore=128)
    await world.reset()
    agents = [agent for _, agent in graph.get_agents()]
    post = ManualAction(ActionType.CREATE_POST, {"content": "What do you do about slugs in a wet spring?"})
    await world.step(dict.fromkeys(agents[:POSTS], post))
    moments = [time.time()]
    for _ in range(ticks):
        await world.step({agent: LLMAction() for agent in agents})
        moments.append(time.time())
    await world.close()
    (comments,) = sqlite3.connect("oasis.db").execute("SELECT count(*) FROM comment").fetchone()
    Path("result.json").write_text(json.dumps({"moments": moments, "comments": comments}))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
