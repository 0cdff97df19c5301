import json
from datetime import date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gatewright as gw
from gatewright.knowledge import Episode, Knowledge, read_episodes
from tests.knowledge.factories import build_extractor, build_finding, list_intervals

THURSDAY = "2024-05-02"
REVIEW = "review"


def ingest_start(text, date_text, time=THURSDAY, **fields):
    """Return the start of the stored fact, or `REVIEW`, when a model copies `date_text` as the start."""
    with gw.Engine(db=None, models=build_extractor(build_finding(text, start=date_text) | fields)) as engine:
        kg = Knowledge(engine)
        report = kg.ingest([Episode(text=text, time=time)], single=True)
        assert (report.errors, report.rejected, report.stored + report.in_review) == ([], 0, 1)
        return REVIEW if report.in_review else kg.facts(history=True)[0].start


@pytest.mark.parametrize(
    ("text", "date_text", "expected"),
    [
        ("Dana is due to start at Acme on 3 June.", "3 June", "2024-06-03"),
        ("Dana of Acme is due to start on 3 June.", "on 3 June", "2024-06-03"),
        ("Dana joined Acme in March and will lead the team.", "March", "2024-03"),
        ("Dana will lead the team, and she joined Acme in March.", "March", "2024-03"),
        ("Dana left Globex in March and will join Acme in July.", "July", "2024-07"),
        ("In November, Dana joined Acme.", "November", "2023-11"),
        ("On June 3rd, Dana will join Acme.", "June 3rd", "2024-06-03"),
        ("Dana has worked at Acme since September.", "since September", "2023-09"),
        ("Dana joins Acme on Monday, 3 June.", "3 June", "2024-06-03"),
        ("Dana joined Acme on 2 May.", "2 May", "2024-05-02"),
        ("Dana joined Acme in March last year.", "March", "2023-03"),
        ("Dana will join Acme in June of next year.", "June", "2025-06"),
        ("Dana joined Acme last June.", "last June", "2023-06"),
        ("Dana joined Acme in March and will stay until 2026.", "March", "2024-03"),
        ("Dana joined Acme in 2020. 3 others did too.", "2020", "2020"),
        ("Dana joined Acme, Inc. in mid-March.", "mid-March", "2024-03"),
        ("Dana joined Acme on 3-Jun-2021.", "3-Jun-2021", "2021-06-03"),
        ("Dana于2023年3月5号加入Acme。", "2023年3月5号", "2023-03-05"),
        ("Dana joined Acme last Monday.", "last Monday", "2024-04-29"),
        ("Dana joined Acme last Thursday.", "Thursday", "2024-04-25"),
        ("Dana joined Acme on Tuesday.", "Tuesday", "2024-04-30"),
        ("Dana joins Acme next Monday.", "next Monday", "2024-05-06"),
        ("Dana will join Acme this Friday.", "this Friday", "2024-05-03"),
        ("Dana joined Acme the day before yesterday.", "yesterday", "2024-04-30"),
        ("Dana joined Acme ten days ago.", "ten days ago", "2024-04-22"),
        ("Dana는 2023년 3월에 Acme에 입사했다.", "2023년 3월", "2023-03"),
        ("Dana는 2023년 3월에 Acme에 입사했다.", "2023-03", "2023-03"),
        ("Dana는 2023년 3월 5일부터 Acme에서 일한다.", "2023년 3월 5일부터", "2023-03-05"),
        ("Dana는 2023년에 Acme에 입사했다.", "2023년", "2023"),
        ("Dana는 2023. 3. 5. Acme에 입사했다.", "2023. 3. 5.", "2023-03-05"),
        ("Danaは２０２３年３月５日にAcmeに入社した。", "２０２３年３月５日に", "2023-03-05"),
        ("Dana于2023 年 3 月加入Acme。", "2023 年 3 月", "2023-03"),
        ("Dana ist seit März 2023 bei Acme.", "seit März 2023", "2023-03"),
        ("Dana работает в Acme с 5 марта 2023 года.", "с 5 марта 2023 года", "2023-03-05"),
    ],
)
def test_date_is_resolved_when_the_text_determines_it(text, date_text, expected):
    assert ingest_start(text, date_text) == expected


@pytest.mark.parametrize(
    ("text", "date_text"),
    [
        ("Dana, Acme, 3 June.", "3 June"),
        ("Dana was hired by Acme to start on 3 June.", "3 June"),
        ("Dana was due to join Acme in December.", "December"),
        ("Dana said she would join Acme in June.", "June"),
        ("Dana signed with Acme, effective 3 June.", "3 June"),
        ("Dana joined Acme for the launch in December.", "December"),
        ("Dana will keep the job at Acme she took in March.", "March"),
        ("Dana joins Acme on 1 April.", "1 April"),
        ("Dana will join Acme on 1 May.", "1 May"),
        ("Dana joined Acme in May.", "May"),
        ("Dana joins Acme next June.", "next June"),
        ("Dana joins Acme next Friday.", "next Friday"),
        ("Dana joined Acme on Thursday.", "Thursday"),
        ("Dana joined Acme on the last Monday of March.", "last Monday"),
        ("Dana joined Acme on Monday, 3 June.", "3 June"),
        ("Dana joins Acme a week from today.", "today"),
        ("Dana joined Acme in March '19.", "March"),
        ("2019 was busy. Dana joined Acme in March.", "March"),
        ("Years ago Dana joined Acme in March.", "March"),
        ("Dana joined Acme in March and left in June.", "March"),
        ("Dana joined Acme in the 2020-21 season.", "2020-21"),
        ("Dana joined Acme in Q3 2023.", "Q3 2023"),
        ("Dana fängt am 3. Juni bei Acme an.", "3. Juni"),
        ("Dana fängt am 3. Juni bei Acme an.", "3 June"),
        ("Dana fängt im August bei Acme an.", "August"),
        ("Dana begint in september bij Acme.", "september"),
        ("Dana는 6월 3일에 Acme에 입사한다.", "6월 3일"),
        ("Dana joins Acme on 3/6.", "3/6"),
        # The model supplies the year.
        ("Dana is due to start at Acme on 3 June.", "2023-06-03"),
        ("Dana joined Acme in March and will lead the team.", "March 2025"),
        ("Dana fängt am 3. Juni bei Acme an.", "2024-06-03"),
        # The model omits the date.
        ("Dana joined Acme in March.", None),
        ("Dana will join Acme.", None),
    ],
)
def test_undetermined_date_goes_to_review(text, date_text):
    assert ingest_start(text, date_text) == REVIEW


def test_year_inferred_in_another_sentence_does_not_support_a_claim():
    quote = "Dana is due to start at Acme on 3 June."
    text = f"Lee left on 3 June. {quote}"
    assert ingest_start(text, "3 June", quote=quote) == "2024-06-03"
    assert ingest_start(text, "2023-06-03", quote=quote) == REVIEW


@pytest.mark.parametrize("name", ["April", "Will", "Apr"])
def test_name_is_not_read_as_a_month_or_a_verb(name):
    assert ingest_start(f"{name} joined Acme in April.", "April", subject=name) == "2024-04"


@pytest.mark.parametrize(("time", "expected"), [("2024", REVIEW), ("2024-03", REVIEW), ("2024-05", "2024-03-03")])
def test_coarse_episode_time_resolves_only_what_it_determines(time, expected):
    assert ingest_start("Dana joined Acme on 3 March.", "3 March", time) == expected


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.dates(date(1990, 1, 1), date(2090, 1, 1)), st.integers(-350, 350), st.integers(0, 23), st.integers(-12, 14))
def test_day_without_a_year_is_resolved_in_any_time_zone(today, offset_days, hour, utc_offset):
    time = datetime(today.year, today.month, today.day, hour, tzinfo=timezone(timedelta(hours=utc_offset)))
    day = today + timedelta(offset_days)
    date_text = f"{day.day} {day:%B}"
    verb = "will join" if offset_days > 0 else "joined"
    assert ingest_start(f"Dana {verb} Acme on {date_text}.", date_text, time) == day.isoformat()


@pytest.mark.parametrize(
    ("date_text", "time", "expected"),
    [
        ("today", "2024-05-02T18:30-07:00", "2024-05-02"),
        ("yesterday", "2024-05-03T07:00+09:00", "2024-05-02"),
        ("last month", "2024-04-30T20:00-07:00", "2024-03"),
        ("this year", "2023-12-31T20:00-08:00", "2023"),
        ("last Monday", "2024-05-06T20:00-07:00", "2024-04-29"),
        ("today", "Thu, 2 May 2024 18:30:00 -0700", "2024-05-02"),
    ],
)
def test_relative_date_uses_the_utc_offset_of_the_episode(date_text, time, expected):
    assert ingest_start(f"Dana joined Acme {date_text}.", date_text, time) == expected


def test_utc_offset_is_kept_from_a_file_and_does_not_change_the_episode_id(db, tmp_path):
    text, time = "Dana joined Acme today.", "2024-05-02T18:30:00-07:00"
    (tmp_path / "dated.jsonl").write_text(json.dumps({"text": text, "time": time}))
    (tmp_path / "undated.jsonl").write_text(json.dumps({"text": text}))
    episodes = [*read_episodes(tmp_path / "dated.jsonl"), *read_episodes(tmp_path / "undated.jsonl", time=time)]
    assert [episode.time for episode in episodes] == [time, time]
    with gw.Engine(db=db, models=build_extractor(build_finding(text, start="today"))) as engine:
        kg = Knowledge(engine)
        assert kg.ingest(episodes).stored == 1
        second_report = kg.ingest([Episode(text=text, time="2024-05-03T01:30:00Z")])
        assert (second_report.known, second_report.calls, second_report.errors) == (1, 0, [])
        assert list_intervals(kg.facts()) == [("Acme", "2024-05-02", None)]


def test_reviewer_supplies_the_year(db):
    text = "Dana fängt am 3. Juni bei Acme an."
    with gw.Engine(db=db, models=build_extractor(build_finding(text, start="3. Juni"))) as engine:
        kg = Knowledge(engine)
        kg.ingest([Episode(text=text, time=THURSDAY)])
        engine.accept(engine.reviews()[0], edit={"start": "2024-06-03"})
        engine.resume()
        assert list_intervals(kg.facts()) == [("Acme", "2024-06-03", None)]
