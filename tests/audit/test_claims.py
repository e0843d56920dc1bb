"""Which of a scenario's claims a thread's trials are about."""

from agents.settings.claims import Claim
from agents.view import View
from sim.audit.trials import claim_of

CLAIMS = {
    "tax": Claim(statement="Taxes are too high.", words=("tax",)),
    "bus": Claim(statement="The bus should be free.", words=("bus",)),
}


def test_a_claims_words_count_only_as_whole_words():
    titles = [f"A taxi or the Bus, on day {day}?" for day in range(20)]
    assert {claim_of(CLAIMS, View(title)) for title in titles} == {"The bus should be free."}
