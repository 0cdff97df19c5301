"""Loading and validation of `gatewright.toml`."""

import pytest

from gatewright.errors import UsageError
from gatewright.models.settings import ModelSettings, Settings, load_settings


def load_toml(directory, text):
    (directory / "gatewright.toml").write_text(text, "utf-8")
    return load_settings(directory)


def test_api_key_in_the_environment_selects_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    assert load_settings() == Settings(None, {})


def test_role_is_a_name_or_a_table_and_round_trips_through_json(tmp_path):
    settings = load_toml(
        tmp_path,
        '\ufeffdb = "a.db"\r\n[models]\r\nfast = "Local"\r\n'
        '[models.judge]\nmodel = "a:b"\neffort = "High"\nfallbacks = ["c:d", {model = "copilot:e", allow = "read"}]',
    )
    judge = settings.models["judge"]
    assert (settings.db, judge.effort, judge.fallbacks[1].allow) == (str(tmp_path / "a.db"), "high", ("read",))
    assert settings.models["fast"] == ModelSettings(model="Local")
    assert ModelSettings.model_validate_json(judge.model_dump_json()) == judge


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_pattern"),
    [
        ('[model]\ndefault = "local"', "unknown_setting", "'model'.*'models'"),
        ('[models]\nmodel = "local"', "invalid_setting", r"\[models.default\]"),
        ('models = "local"', "invalid_setting", r"models .*str.*\[models\]"),
        ("db = 3", "invalid_setting", "db .*int"),
        ("[models", "unreadable_settings", "line 1|end of document"),
        ('models.a = {model = "a:b", requests-per-minute = 5}', "unknown_setting", "'requests_per_minute'"),
        ('models.a = {model = "a:b", fallbacks = [{modle = "c:d"}]}', "unknown_setting", "a.fallbacks.0.*'model'"),
        ('models.a = {model = "a:b", concurrency = 0}', "invalid_setting", "models.a.concurrency.*0"),
        ('models.a = {model = "a:b", effort = "hard"}', "invalid_setting", "models.a.effort.*none, minimal"),
        ('models.a = {model = "a:b", input_price = 1}', "invalid_setting", "input_price.*output_price"),
        ('models.a = {model = "a:b", allow = ["read"]}', "invalid_setting", "allow.*copilot:"),
        ('models.a = "openai:"', "invalid_setting", "models.a.model.*anthropic:"),
        ('models.a = "https://u:SECRET@host/v1"', "invalid_setting", "base_url"),
        ('models.a = {model = "a:b", api_key = "SECRET"}', "unknown_setting", "api_key_env"),
        ('models.a = {model = "a:b", api_key_env = "sk-SECRET"}', "invalid_setting", "api_key_env.*MY_API_KEY"),
        ('models.a = {model = "a:b", base_url = "https://u:SECRET@host/v1"}', "invalid_setting", "base_url.*password"),
        ('models.a = {model = "a:b", base_url = "https://host/v1?key=SECRET"}', "invalid_setting", "base_url.*query"),
        ('models.a = {model = "a:b", base_url = "localhost:8000"}', "invalid_setting", "base_url.*http://"),
    ],
)
def test_invalid_file_is_reported_without_its_secrets(tmp_path, text, expected_code, expected_pattern):
    with pytest.raises(UsageError, match=expected_pattern) as exc_info:
        load_toml(tmp_path, text)
    assert exc_info.value.code == expected_code
    assert "SECRET" not in str(exc_info.value)
