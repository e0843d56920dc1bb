import networkx as nx
import numpy as np
import polars as pl
import pytest

from agents.persona import Persona
from agents.persona.cast import Cast
from agents.settings.claims import Claim
from agents.settings.population import PopulationSettings
from sim.forum.people.beliefs import starting_positions
from sim.forum.people.network import networks_of
from sim.forum.site.feeds import FEEDS, Interests, Reader, comment_order, ranked
from sim.forum.site.ties import MOST_TIES, Roots, Ties
from sim.forum.site.world import Comment, Forum, Thread
from storage.config.files import validate
from storage.errors import InputError

NAMED = Cast([Persona(f"a{n}", "table", source_id=name) for n, name in enumerate(["ann", "bo", "cy d"])])
PARTIES = Cast([Persona(f"a{n}", "table", traits=(f"party={n % 2}",)) for n in range(400)])
CLAIMS = {"tax": Claim(statement="Taxes should rise.")}
FOLLOWS = {"a0": ("a1", "a2"), "a1": ("a0",)}


@pytest.fixture
def network(tmp_path):
    def network(keys, cast=PARTIES, content=None, **population):
        if content is not None:
            (tmp_path / keys).write_bytes(content.encode() if isinstance(content, str) else content)
        settings = validate(PopulationSettings, {"network": keys, **population}, "test", tmp_path)
        return networks_of(settings, cast, CLAIMS, [1, 2])

    return network


@pytest.mark.parametrize(
    "content",
    [
        "follower,followed\nann,bo\nann,cy d\nbo,ann\n",
        "Target;Source;Weight\r\nbo;ann;1\r\ncy d;ann;2\r\nann;bo;1\r\n".encode("utf-16"),
        ",from,to\n0,ann,bo\n1,ann,cy d\n2,bo,ann\n",
        "who,whom\nann,bo\nann,cy d\nbo,ann\nbo,ann\nbo,bo\n",
        '\ufeffann,bo\nann, "cy d"\n\nbo,ann',
        "# From NetworkX\na0 a1 {}\na0 a2 {'weight': 1, 'since': 2}\na1 a0 {}\n",
        "id,following_id,follower_id\n1,bo,ann\n2,cy d,ann\n3,ann,bo\n",
        "# Wave 2\n# followed follower\na1 a0\na2 a0\na0 a1\n",
        "user,follower\nbo,ann\ncy d,ann\nann,bo\n",
        '"from" "to"\n"1" "ann" "bo"\n"2" "ann" "cy d"\n"3" "bo" "ann"\n',
        "Ties from the spring\n\nann\tbo\t2\nann\tcy d\t1\nbo\tann\t1\n",
        "Source,Target,Type,Weight\nann,bo,Undirected,1\nann,cy d,Directed,2\nbo,cy d,Directed,0\n",
        "a0\ta1\na0\ta2\na1\ta0\n",
    ],
)
def test_an_edge_list_reads_the_same_however_it_was_saved(network, content):
    assert network("ties.csv", NAMED, content) == {1: FOLLOWS, 2: FOLLOWS}


@pytest.mark.parametrize("header", [True, False])
def test_a_workbook_keeps_its_first_tie(network, tmp_path, header):
    ties = pl.DataFrame({"from": ["ann", "ann", "bo"], "to": ["cy d", "bo", "ann"]})
    ties.write_excel(tmp_path / "ties.xlsx", include_header=header)
    assert network("ties.xlsx", NAMED)[1] == FOLLOWS


def test_a_line_may_name_all_whom_one_follows(network, tmp_path):
    (tmp_path / "wide.csv").write_text("friend1,friend2,name\nbo,cy d,ann\nann,,bo\n")
    assert network({"file": "wide.csv", "columns": ["Name", "friend1", "friend2"]}, NAMED)[1] == FOLLOWS
    assert network("ties.adjlist", NAMED, "ann;bo;cy d\nbo;ann\ncy d\n")[1] == FOLLOWS


@pytest.mark.parametrize(("ending", "write"), [("gexf", nx.write_gexf), ("gml", nx.write_gml), ("net", nx.write_pajek)])
def test_the_formats_of_networkx_and_what_was_read(network, tmp_path, caplog, ending, write):
    caplog.set_level("INFO", "threadsim")
    write(nx.DiGraph([("ann", "bo"), ("ann", "cy d"), ("bo", "ann")]), tmp_path / f"ties.{ending}")
    assert network(f"ties.{ending}", NAMED)[1] == FOLLOWS
    assert '1 run one way only, such as "ann follows cy d"' in caplog.text


def test_graphml_says_itself_whether_ties_are_mutual(network, tmp_path):
    graph = nx.DiGraph([("ann", "bo"), ("ann", "cy d"), ("bo", "ann")])
    nx.write_graphml(graph, tmp_path / "directed.graphml")
    nx.write_graphml(
        nx.convert_node_labels_to_integers(graph.to_undirected(), label_attribute="label"), tmp_path / "g.xml"
    )
    assert network("directed.graphml", NAMED)[1] == FOLLOWS
    assert network("g.xml", NAMED)[1] == FOLLOWS | {"a2": ("a0",)}
    assert network({"file": "directed.graphml", "mutual": True}, NAMED) == network("g.xml", NAMED)


@pytest.mark.parametrize(
    ("keys", "content", "message"),
    [
        ("ties.csv", "from,to\nann,bo\nbo,anne\n", "line 3: 'anne' is no agent"),
        ("ties.csv", "ann,bo\nbo\n", "line 2: a tie needs two names"),
        ("ties.csv", "ann;bo;cy d\nbo;ann\n", "ending .adjlist"),
        ("ties.csv", ",ann,bo\nann,0,1\nbo,1,0\n", "is a matrix"),
        ("ties.csv", "wave,a,b\n1,ann,bo\n", "do not say who follows whom"),
        ("ties.csv", "", "holds no tie"),
        ("ties.net", "*Vertices 2\n*Arcs\n1 2\n*Edges\n2 1\n", "only one section"),
        ("ties.graphml", "<graphml", "cannot be read as GraphML"),
        ({"kind": "random"}, None, "3 agents can have at most 2"),
        ({"kind": "homophily", "by": "taxes", "ties": 2}, None, "Did you mean 'tax'"),
        ({"kind": "small_world", "ties": 3}, None, "an even number"),
        ({"kind": "random", "by": "party"}, None, "needs `kind: homophily`"),
    ],
)
def test_a_bad_network_is_refused_with_its_line(network, keys, content, message):
    with pytest.raises(InputError, match=message):
        network(keys, NAMED, content)


def test_a_sample_loses_the_ties_of_those_left_out(network, caplog):
    assert network("ties.csv", NAMED, "dee eli\nann bo\nbo dee\n", size=3)[1] == {"a0": ("a1",)}
    assert "were not cast" in caplog.text


def test_each_kind_of_network_has_its_mark(network):
    drawn = {kind: network({"kind": kind}) for kind in ("random", "small_world", "preferential")}
    graphs = {kind: nx.Graph(by_seed[1]) for kind, by_seed in drawn.items()}
    assert all(graph.size() == pytest.approx(2000, rel=0.06) for graph in graphs.values())
    assert nx.average_clustering(graphs["small_world"]) > 10 * nx.average_clustering(graphs["random"])
    assert max(dict(graphs["preferential"].degree).values()) > 3 * max(dict(graphs["random"].degree).values())
    assert network({"kind": "random"})[1] == drawn["random"][1] != drawn["random"][2]


@pytest.mark.parametrize("strength", [0, 0.8])
@pytest.mark.parametrize("by", ["party", "Party", "tax"])
def test_homophily_has_its_strength(network, by, strength):
    follows = network({"kind": "homophily", "by": by, "strength": strength})[1]
    kinds = starting_positions(by, CLAIMS[by], PARTIES, 1) > 50 if by in CLAIMS else np.arange(400) % 2
    alike = [kinds[int(one[1:])] == kinds[int(other[1:])] for one in follows for other in follows[one]]
    assert np.mean(alike) == pytest.approx(strength + (1 - strength) / 2, abs=0.03)


def test_a_new_follow_costs_no_tie_of_a_large_network():
    many = tuple(f"a{n}" for n in range(1, 2 * MOST_TIES))
    ties = Ties(Roots(network={"a0": many}), {}, PARTIES, 0)
    ties.add("follow", "a0", "a399")
    assert (ties.follows("a0"), ties.follows("a1")) == ((*many, "a399"), ())


def test_each_feed_puts_its_own_thread_first():
    forum = Forum()
    for name, author, side in [("for", "a1", 90), ("against", "a2", 10), ("fought", "a3", 50), ("shared", "a4", 50)]:
        forum.open(Thread(name, None, author, 0, name, None, "agent", claim="tax", side=side))
    for number in range(3):
        forum.vote(f"v{number}", forum.threads["for"], 1, "for")
        forum.vote(f"v{number}", forum.threads["shared"], 1, ("for", "against")[number % 2])
        forum.vote(f"v{number}", forum.threads["fought"], -1)
    forum.add(Comment("c", "fought", None, "a2", 1, None, "agent", side=10))
    forum.add(Comment("d", "fought", None, "a9", 1, None, "agent", side=80))
    reader = Reader("a0", ["a2"], 0, Interests(PARTIES), lambda agent, claim: 100)
    feeds = {name: [t.post_id for t in ranked(forum.threads.values(), FEEDS[name], reader)] for name in FEEDS}
    firsts = [feeds[name][0] for name in ("agreeing", "opposing", "engagement", "bridging")]
    assert (firsts, feeds["network"]) == (["for", "against", "fought", "shared"], ["against", "fought"])
    tops = [max(forum.threads["fought"].comments, key=comment_order(feed, "for")) for feed in ("agreeing", "opposing")]
    assert [comment.comment_id for comment in tops] == ["d", "c"]
