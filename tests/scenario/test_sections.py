from sim.scenario.loading import load_scenario


def test_a_section_of_another_study_gets_a_warning(scenario, caplog):
    load_scenario(scenario)
    assert caplog.messages == []
    load_scenario({**scenario, "imitation": {"samples": 3}})
    assert ["`imitation` has no effect in `study: forum`" in message for message in caplog.messages] == [True]
