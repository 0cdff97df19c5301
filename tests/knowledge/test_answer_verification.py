import pytest

import gatewright as gw
from gatewright.knowledge import Knowledge
from gatewright.testing import ScriptedModel
from tests.knowledge.factories import build_claim, list_intervals

EMPLOYER_QUESTION = "Where does Mira work?"
EMPLOYMENT_FACT = "Mira works_at Norvik"
CLAIMS = [
    build_claim("Mira", object="Norvik", start="2020-03-15"),
    build_claim("Mira", object="Hooli", start="2015", end="2019-06"),
    build_claim("Mira", "lives_in", "Москва", start="2018"),
    build_claim("Lee Park", object="Norvik", start="2021"),
    build_claim("Omar", object="Initech", start="2010"),
    build_claim("Kim", object="Norvik Labs", start="2010"),
    build_claim("王伟", object="阿里巴巴", start="2021-03"),
    build_claim("李娜", object="腾讯", start="2021"),
    build_claim("Atlas", "uses", "Windows 2000", start="2001", end="2005"),
]


def ask_question(question, answer, cited_prefixes=(EMPLOYMENT_FACT,), statements=None, db=None):
    """Return the run in which a model replies `answer` and cites the facts that start with `cited_prefixes`."""

    def build_reply(request):
        lines = [line.partition(". ") for line in request.prompt.splitlines()]
        citations = [int(citation) for citation, _, fact in lines if fact.startswith(tuple(cited_prefixes))]
        assert len(citations) == len(cited_prefixes)
        reply = {"answer": answer, "citations": citations}
        if statements is not None:
            fields = ("subject", "relation", "object")
            reply["statements"] = [dict(zip(fields, text.split(" ", 2), strict=True)) for text in statements]
        return reply

    with gw.Engine(db=db, models=ScriptedModel(by_node={"reason": build_reply})) as engine:
        kg = Knowledge(engine)
        kg.add(CLAIMS)
        kg.alias("NVK", "Norvik")
        return kg.ask(question)


@pytest.mark.parametrize("statements", [None, ["mira worked_at Norvik", "Mira lives_in Москва"]])
@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (EMPLOYER_QUESTION, "Mira arbeitet bei der Firma Norvik."),
        (EMPLOYER_QUESTION, "Mira arbeitet seit dem 15. März 2020 bei Norvik."),
        (EMPLOYER_QUESTION, "Mira는 2020년 3월부터 Norvik에서 일합니다."),
        (EMPLOYER_QUESTION, "Mira arbeitet bei Firma Norvik."),
        (EMPLOYER_QUESTION, "Miras Arbeitgeber ist das Unternehmen Norvik."),
        (EMPLOYER_QUESTION, "Mira travaille chez Norvik depuis mars 2020."),
        (EMPLOYER_QUESTION, "Mira is employed by Norvik at present. She joined in March 2020."),
        (EMPLOYER_QUESTION, "Mira's employer is Norvik."),
        (EMPLOYER_QUESTION, "norvik employs mira [1]."),
        (EMPLOYER_QUESTION, "According to Fact 1, Mira Works At NVK."),
        ("Does Mira work at Norvik?", "Yes, she does."),
        ("Does Mira lead Norvik?", "No, Mira does not lead Norvik."),
        ("Seit wann arbeitet Mira bei Norvik?", "Seit März 2020."),
        ("Arbeitet Mira bei Norvik?", "Ja."),
        ("Does Mira work at Initech?", "No, Mira works at Norvik, not Initech."),
        ("When did Mira join Norvik?", "On 15 March 2020."),
        ("Where did Mira work in 2022?", "In 2022 Mira worked at Norvik."),
        ("Did Mira work at Norvik in 2017?", "No, Mira joined Norvik in 2020."),
    ],
)
def test_supported_answer_is_accepted(question, answer, statements):
    run = ask_question(question, answer, statements=statements)
    assert (run.status, run.calls, run.output.text) == ("done", 1, answer)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (EMPLOYER_QUESTION, "Globex employs Mira."),
        (EMPLOYER_QUESTION, "mira works at globex."),
        (EMPLOYER_QUESTION, "Mira는 삼성에서 일합니다."),
        (EMPLOYER_QUESTION, "Globex has employed Mira since 2020."),
        (EMPLOYER_QUESTION, "Mira works at Norvik and globex."),
        (EMPLOYER_QUESTION, "Mira works at Norvik in Bergen."),
        (EMPLOYER_QUESTION, "mira works at norvik in bergen."),
        (EMPLOYER_QUESTION, "Mira works at Norvik, a subsidiary of Globex."),
        (EMPLOYER_QUESTION, "Mira works at Norvik's Bergen office."),
        (EMPLOYER_QUESTION, "Mira arbeitet bei der Firma Norvik in Bergen."),
        (EMPLOYER_QUESTION, "Mira travaille chez Norvik à Bergen."),
        (EMPLOYER_QUESTION, "Globex and Norvik employ Mira."),
        (EMPLOYER_QUESTION, "initech, like Norvik, employs Mira."),
        (EMPLOYER_QUESTION, "Mira works at Norvik Labs."),
        (EMPLOYER_QUESTION, "Mira works at Norvik with lee."),
        (EMPLOYER_QUESTION, "Mira在Norvik和腾讯工作。"),
        (EMPLOYER_QUESTION, "Mira has worked at Norvik for 12 years."),
        (EMPLOYER_QUESTION, "Mira has worked at Norvik since ١٩٩٩."),
        (EMPLOYER_QUESTION, "Mira has worked at Norvik since june."),
        (EMPLOYER_QUESTION, "Mira has worked at Norvik since 3 March 2020."),
        (EMPLOYER_QUESTION, "Mira arbeitet seit Mai 2020 bei Norvik."),
        (EMPLOYER_QUESTION, "Mira works at Norvik, Globex and Umbrella."),
        (EMPLOYER_QUESTION, "Mira doesn't work at Norvik."),
        ("Does Mira work at Norvik?", "No."),
        ("Does Mira work at Globex?", "Yes."),
        ("Does Mira work at Initech?", "Mira works at Initech."),
        ("Does Mira work at Norvik?", "Yes, Globex employs Mira."),
        ("When did Mira join Initech?", "In 2020."),
        ("Where did Mira work in 2017?", "Mira worked at Norvik."),
    ],
)
def test_text_that_disagrees_with_correct_statements_is_refused(question, answer):
    run = ask_question(question, answer, statements=[EMPLOYMENT_FACT])
    assert (run.status, run.calls, run.output.refused) == ("stopped", 2, True)


@pytest.mark.parametrize(
    ("answer", "statements"),
    [
        ("Globex employs Mira.", None),
        ("Globex employs Mira.", ["Mira works_at Globex"]),
        ("Mira leads Norvik.", ["Mira leads Norvik"]),
        ("Norvik works for Mira.", ["Norvik works_at Mira"]),
        ("Mira works at Norvik in bergen.", [EMPLOYMENT_FACT, "Norvik based_in bergen"]),
    ],
)
def test_statement_that_matches_no_fact_is_refused(db, answer, statements):
    run = ask_question(EMPLOYER_QUESTION, answer, statements=statements, db=db)
    assert (run.status, run.calls, run.output.refused) == ("stopped", 2, True)


@pytest.mark.parametrize(
    ("question", "answer", "cited_prefixes", "expected_status"),
    [
        ("王伟在哪里工作？", "王伟自2021年3月起在阿里巴巴工作。", ["王伟"], "done"),
        ("王伟在哪里工作？", "王伟在华为工作。", ["王伟"], "stopped"),
        ("Где живёт Mira?", "Mira живёт в Москве.", ["Mira lives_in"], "done"),
        ("Где живёт Mira?", "Mira живёт в Казани.", ["Mira lives_in"], "stopped"),
        ("Who works at Norvik?", "Mira and Lee Park.", [EMPLOYMENT_FACT, "Lee Park"], "done"),
        ("How many people work at Norvik?", "Two people.", [EMPLOYMENT_FACT, "Lee Park"], "done"),
        ("How many people work at Norvik?", "7.", [EMPLOYMENT_FACT, "Lee Park"], "stopped"),
        ("Where did Mira work in 2017?", "At Hooli.", ["Mira works_at Hooli"], "done"),
        ("When did Mira leave Hooli?", "She left in June 2019.", ["Mira works_at Hooli"], "done"),
    ],
)
def test_verification_handles_other_scripts_lists_counts_and_past_facts(
    question, answer, cited_prefixes, expected_status
):
    assert ask_question(question, answer, cited_prefixes).status == expected_status


def test_question_about_another_time_retrieves_the_history(kg):
    kg.add(CLAIMS)
    closed_interval = ("Hooli", "2015", "2019-06")
    assert closed_interval in list_intervals(kg.retrieve("Where did Mira work before?"))
    assert closed_interval in list_intervals(kg.retrieve("Wo arbeitete Mira 2017?"))
    assert closed_interval not in list_intervals(kg.retrieve("Where does Mira work today?"))
    assert closed_interval not in list_intervals(kg.retrieve("Where did Mira work?", as_of="2021"))
    assert kg.retrieve("Who uses Windows 2000?") == []


def test_reply_schema_requires_statements():
    model = ScriptedModel([{"answer": "No idea.", "citations": [], "statements": []}])
    with gw.Engine(db=None, models=model) as engine:
        kg = Knowledge(engine)
        kg.add(CLAIMS)
        assert kg.ask(EMPLOYER_QUESTION).output.refused
    assert model.requests[0].schema["required"] == ["answer", "citations", "statements"]
