"""Rows are gathered by their table, wherever that has been."""

import pickle

from storage.schemas.studies import CLEAN, TEST


def test_a_table_that_has_travelled_finds_its_rows():
    rows = {TEST: "held out", CLEAN: "clean"}
    assert rows[pickle.loads(pickle.dumps(TEST))] == "held out"
