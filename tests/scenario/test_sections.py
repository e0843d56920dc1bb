from sim.scenario.loading import load_scenario


def test_a_section_of_another_study_gets_a_warning(scenario, caplog):
    load_scenario(scenario)
    assert caplog.messages == []
    load_scenario({**scenario, "imitation": {"samples": 3}})
    assert ["`imitation` has no effect in `study: forum`" in message for message in caplog.messages] == [True]


def test_a_number_of_seeds_is_not_misread_in_silence(scenario, caplog):
    assert load_scenario({**scenario, "seeds": 5}).seeds == (5,)
    assert "is the one seed 5" in caplog.text
