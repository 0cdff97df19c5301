import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import xlsxwriter

import gatewright as gw
from gatewright.knowledge import Episode, Knowledge, read_claims
from tests.cli.driver import gatewright
from tests.knowledge.factories import build_extractor, build_finding
from tests.models.loopback import LoopbackServer

HEADER = "subject,subject_type,relation,object,object_type,start,end,episode\n"
DRUG_ONTOLOGY = 'types = ["drug", "disease"]\n[relations]\ntreats = {subject = "drug", object = "disease"}\n'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def add_rows(rows, *arguments):
    Path("claims.csv").write_text(HEADER + rows, "utf-8")
    return gatewright("kg add claims.csv --json", *arguments)


def list_facts(options="", *arguments):
    facts = gatewright(f"kg facts --json {options}", *arguments).lines
    return [(fact["object"], fact["start"], fact["end"]) for fact in facts]


def test_added_claims_can_be_listed_and_retracted(db):
    rows = "Dana,person,works_at,Acme,organization,2020,,a\nDana,person,works_at,ACME Inc,organization,,March 2024,b\n"
    result = add_rows(rows + ",person,works_at,Acme,organization,,,c\n", "--db", db)
    assert (result.status, result.lines[0]["stored"], result.lines[0]["rejected"]) == (0, 2, 1)
    assert "no subject" in gatewright("dead list --json --db", db).lines[0]["reason"]

    assert list_facts("--db", db) == []
    assert list_facts("--history --known-at 2020 --db", db) == []
    assert list_facts("--subject dana --relation works_at --as-of 2023 --db", db) == [("Acme", "2020", "2024-03")]
    assert "2024-03  a, b" in gatewright("kg facts --history --db", db).out
    misspelling_note = gatewright("kg facts --subject Dna --db", db).err
    assert "'Dna'" in misspelling_note
    assert "Dana" in misspelling_note
    assert "--history" in gatewright("kg facts --subject Dana --db", db).err

    assert gatewright("kg retract b --db", db).status == 0
    assert list_facts("--db", db) == [("Acme", "2020", None)]
    for command, expected_status in {"retract b": 1, "retract z": 1, "restore b": 0}.items():
        assert gatewright(f"kg {command} --db", db).status == expected_status
    for invalid_options in ("--as-of soon", "--relation work_at", "--history --as-of 2020"):
        assert gatewright(f"kg facts {invalid_options} --db", db).status == 2
    assert gatewright("kg ask 'Who is Zed?' --json --db", db).lines[0]["calls"] == 0


def test_rejected_row_is_stored_after_the_ontology_allows_it(db):
    Path("o.toml").write_text(DRUG_ONTOLOGY)
    fever_row, pain_row = (f"Aspirin,drug,treats,{disease},disease,2020,,a\n" for disease in ("fever", "pain"))
    assert add_rows(fever_row + pain_row, "--db", db).lines[0]["rejected"] == 2
    assert add_rows(fever_row, "--ontology", "o.toml", "--db", db).lines[0]["stored"] == 1
    assert gatewright("dead redrive --all --db", db).status == 0
    assert list_facts("--db", db) == [("fever", "2020", None), ("pain", "2020", None)]
    assert add_rows(fever_row + pain_row, "--db", db).lines[0]["known"] == 2


def test_ask_reports_a_model_failure(monkeypatch):
    add_rows("Dana,person,works_at,Acme,organization,2020,,a\n")
    with LoopbackServer(*["no JSON"] * 9) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        result = gatewright(f"kg ask 'Where does Dana work?' --model {server.model}")
    assert result.status == 1
    assert "malformed" in result.err


def test_another_process_resumes_reviews_and_dead_letters_with_the_stored_ontology(db):
    Path("o.toml").write_text(DRUG_ONTOLOGY)
    text = "Aspirin treats fever, and causes ulcers."
    types = {"subject_type": "drug", "object_type": "disease"}
    model = build_extractor(
        build_finding(text, "Aspirin", "treats", "pyrexia", **types),
        build_finding(text, "Aspirin", "causes", "ulcers", **types),
    )
    with gw.Engine(db=db, models=model) as engine:
        Knowledge(engine, "o.toml").ingest([Episode(text=text, time="2024")])

    def run_in_subprocess(*arguments):
        process = subprocess.run([sys.executable, "-m", "gatewright.cli", *arguments, "--db", db], capture_output=True)
        assert process.returncode == 0, process.stderr

    assert gatewright("review accept 1 --edit", '{"object": "fever"}', "--db", db).status == 0
    run_in_subprocess("resume")
    assert list_facts("--db", db) == [("fever", "2024", None)]
    Path("o.toml").write_text(DRUG_ONTOLOGY + 'causes = {subject = "drug", object = "disease"}')
    assert "causes" in gatewright("kg ontology o.toml --db", db).out
    run_in_subprocess("dead", "redrive", "--all")
    assert list_facts("--db", db) == [("ulcers", "2024", None), ("fever", "2024", None)]


def test_ambiguous_date_is_resolved_by_other_dates_or_by_the_dates_option():
    row_template = "Dana,person,works_at,Acme,organization,03/04/2020,{end},a\n"
    result = add_rows(row_template.format(end=""))
    assert result.status == 2
    assert "line 2" in result.err
    assert "dmy" in result.err
    assert list_facts() == []
    with pytest.raises(gw.UsageError, match="03/04/2020") as error_info:
        list(read_claims("claims.csv"))
    assert error_info.value.code == "ambiguous_date_order"

    add_rows(row_template.format(end="12/25/2021"))
    assert list_facts("--history") == [("Acme", "2020-03-04", "2021-12-25")]
    add_rows(row_template.format(end=""), "--dates", "dmy", "--db", "other.db")
    assert list_facts("--db other.db") == [("Acme", "2020-04-03", None)]


def test_add_reads_date_and_number_cells_of_a_workbook():
    with xlsxwriter.Workbook("c.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, HEADER.strip().split(","))
        sheet.write_row(1, 0, ["Dana", "Person", "Works at", "Acme", "Organization", 2020, None, 7])
        sheet.write_number(1, 6, 45366, workbook.add_format({"num_format": "dd/mm/yyyy"}))
    gatewright("kg add c.xlsx")
    assert list_facts("--history") == [("Acme", "2020", "2024-03-15")]
    assert gatewright("kg retract 7").status == 0


def test_ingest_reports_a_missing_time_column_before_any_call():
    Path("e.jsonl").write_text('{"text": "Dana joined Acme."}\n')
    result = gatewright("kg ingest e.jsonl")
    assert result.status == 2
    assert "'time'" in result.err


def test_entity_commands_merge_alias_and_unmerge():
    add_rows("Dana Reyes,person,works_at,Acme,organization,2020,,\nDana,person,works_at,Acme,organization,,2024,\n")
    (proposal,) = gatewright("kg merges --json").lines
    assert gatewright("kg merge", f"#{proposal['entity']['id']}", f"#{proposal['into']['id']}").status == 0
    gatewright("kg alias DR Dana")
    assert list_facts("--subject DR --history") == [("Acme", "2020", "2024")]
    assert gatewright("kg search dr --json").lines[0]["aliases"] == ["DR", "Dana"]
    gatewright("kg unmerge Dana")
    gatewright("kg keep-apart Dana 'Dana Reyes'")
    assert gatewright("kg merges --json").lines == []
    assert len(gatewright("kg aliases --json").lines) == 1


def test_export_writes_graphml_and_jsonl():
    add_rows("Dana,person,works_at,<A&B>,organization,2020,2022,e\nDana,person,lives_in,Oslo,place,2021,,e\n")
    assert gatewright("kg export -o f.graphml").status == 0
    graph = ElementTree.parse("f.graphml").find("{*}graph")
    names = {node.get("id"): node[0].text for node in graph.findall("{*}node")}
    edges = {
        (names[edge.get("source")], names[edge.get("target")], *(data.text for data in edge))
        for edge in graph.findall("{*}edge")
    }
    assert edges == {("Dana", "<A&B>", "works_at", "2020", "2022", "e"), ("Dana", "Oslo", "lives_in", "2021", "e")}

    assert gatewright("kg export -o f.jsonl").status == 0
    assert [json.loads(line)["object"] for line in Path("f.jsonl").read_text().splitlines()] == ["Oslo", "<A&B>"]
    assert [fact["object"] for fact in gatewright("kg export --as-of now").lines] == ["Oslo"]


def test_date_column_with_another_name_must_be_mapped():
    row = "Dana,person,works_at,Acme,organization,2020,2022,e\n"
    Path("c.csv").write_text(HEADER.replace(",end,", ",Valid to,") + row)
    result = gatewright("kg add c.csv")
    assert result.status == 2
    assert "'Valid to'" in result.err
    assert list_facts("--history") == []
    with pytest.raises(gw.UsageError, match="Valid to") as error_info:
        list(read_claims("c.csv"))
    assert error_info.value.code == "unmapped_date_column"

    gatewright("kg add c.csv --map end='Valid to'")
    assert list_facts("--history") == [("Acme", "2020", "2022")]


def test_unstorable_text_fails_only_its_row():
    common_fields = {"subject": "Dana", "subject_type": "person", "relation": "lives_in", "object_type": "place"}
    rows = [{"object": "Oslo", "quote": "a\0b"}, {"object": "\ud800"}, {"object": "Rome", "quote": "\ud800"}]
    Path("c.jsonl").write_text("".join(json.dumps(common_fields | row) + "\n" for row in rows))
    result = gatewright("kg add c.jsonl --json")
    assert result.status == 1
    assert len(result.lines[0]["errors"]) == 2
    assert [name for name, *_ in list_facts()] == ["Oslo"]


def test_ingest_and_ask_work_with_a_model_server(monkeypatch):
    text = "Dana joined Acme in 2021."
    Path("notes").mkdir()
    Path("notes", "a.txt").write_text(text)
    replies = {"facts": [build_finding(text, start="2021")]}, {"answer": "At Acme.", "citations": [1]}
    with LoopbackServer(*replies) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        ingest_command = f"kg ingest notes --time 2024 --single --model {server.model}"
        paused_result = gatewright(f"{ingest_command} --max-calls 0")
        assert paused_result.status == 1
        assert "is paused" in paused_result.err
        assert gatewright(f"{ingest_command} --max-calls 5").out.startswith("1 episode: 1 claim stored. 1 call")
        (report,) = gatewright(f"{ingest_command} --json").lines
        assert (report["rows"], report["stored"], report["known"], report["calls"]) == (1, 0, 1, 0)

        output = gatewright(f"kg ask 'Where does Dana work?' --model {server.model}").out
        assert output.startswith("At Acme.")
        assert "a.txt" in output
        assert len(server.requests) == 2
        assert server.requests[0].schema
