from tests.support.manual import blocks


async def test_the_cells_of_the_notebook_run_inside_an_event_loop(server, tmp_path, monkeypatch, capsys):
    server.models, names = ["my-model"], {}
    monkeypatch.chdir(tmp_path)
    for cell in blocks("docs/runs.md", "python"):
        exec(cell.replace("http://127.0.0.1:8000/v1", server.url), names)
    printed = capsys.readouterr().out
    assert printed.startswith(blocks("docs/runs.md", "text")[1])
    assert names["comments"]["text"][0] in printed
    assert set(names["longer"]["interventions"].select("arm", "tick", "kind").rows()) == {("treated", 4, "note")}
    assert names["longer"].info["reused"] == names["run"]["calls"]["call_id"].n_unique()
