import re

import polars as pl

from sim import simulate
from tests.support.corpus import dump_rows, write_dump
from tests.support.server import TONES, prompt_of


def test_what_agents_read_moves_their_state_and_reaches_their_prompts(scenario, server, tmp_path):
    scenario["mind"] = {"voice": "persona"}
    scenario["forum"]["ticks"] = 10
    affect, prompts = {}, {}
    for tone in ("positive", "negative"):
        server.answer, server.requests = lambda _, tone=tone: TONES[tone], []
        affect[tone] = simulate(scenario, out=tmp_path / tone)["states"].filter(tick=9)["affect"].mean()
        prompts[tone] = " ".join(prompt_of(body).partition("Your mood is")[2] for body in server.requests[-20:])
    assert affect["positive"] > affect["negative"] + 1
    assert "cheerful" in prompts["positive"]
    assert prompts["negative"].count("annoyed") > prompts["positive"].count("annoyed")


def test_cases_come_back_to_their_own_agent_and_to_no_other(scenario, server, tmp_path):
    def in_the_authors_words(body):
        return f"{body['messages'][-2]['content']} said{body['seed']}"

    server.answer = in_the_authors_words
    scenario["corpus"] = str(write_dump(tmp_path / "dump", dump_rows(posts=80)))
    run = simulate(scenario, out=tmp_path / "run", overrides={"mind.cases.admit": 0.5, "forum.ticks": 30})

    def mark(text):
        return re.findall(r"said(\d+)", text)[-1]

    writer = {mark(text): agent for agent, text in run["comments"].filter(origin="agent")["author_id", "text"].rows()}
    stored = set(map(mark, run["cases"]["text"]))
    recalled = [
        (str(body["seed"]), mark(message["content"]))
        for body in server.requests
        for message in body["messages"]
        if message["role"] == "assistant" and re.search(r"said\d+$", message["content"])
    ]
    assert len(recalled) > 5
    assert all(case in stored and writer[case] == writer[draft] for draft, case in recalled)
    assert run["cases"].select((pl.col("pcc") >= 0.5).all()).item()
