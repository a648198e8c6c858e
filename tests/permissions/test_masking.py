import pytest

from prefect_agentcore._common._secrets import MASK
from prefect_agentcore.permissions._masking import mask_secrets

SECRET = "Zq8xW2mVt5LkP0aB7cYd"


@pytest.mark.parametrize(
    "template",
    [
        *("curl -H 'Authorization: Bearer {}' x", "curl -H 'Authorization: Basic {}'", "curl -u ann:{} x"),
        *("curl -H 'X-Api-Key: {}'", "curl -H 'Cookie: a=b; id={}'", "AWS_SECRET_ACCESS_KEY={} aws s3 ls"),
        *("export DB_PASSWORD='a {}'", "login --password {}", "login --token={}", "mysql -u root -p{}"),
        *("psql postgres://ann:{}@db/x", "https://example.com/?a=1&access_token={}&b=2", "echo ghp_{}"),
        *('{{"api_key": "{}"}}', r"-d {{\"password\":\"{}\"}}", "echo sk-{}", "docker login -u a -p {}"),
        *("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----", "set aws_secret_key {}"),
    ],
)
def test_secrets_in_text_are_masked(template):
    masked = mask_secrets(template.format(SECRET))
    assert SECRET not in masked
    assert MASK in masked


def test_secrets_are_found_by_their_key_and_masked_wherever_they_recur():
    value = {"env": {"apiKey": SECRET, "password": 42}, "note": f"use {SECRET}", "argv": ["--token", "abc"]}
    assert mask_secrets(value) == {
        "env": {"apiKey": MASK, "password": MASK},
        "note": f"use {MASK}",
        "argv": ["--token", MASK],
    }
    assert value["env"]["apiKey"] == SECRET


def test_known_secrets_are_masked():
    assert mask_secrets(["say swordfish"], known=["swordfish", ""]) == [f"say {MASK}"]


def test_ordinary_arguments_are_left_alone():
    value = {"command": "mkdir -p src/tokens && git log -p --author=ann", "max_tokens": 100, "key": "name"}
    assert mask_secrets(value) == value
    assert mask_secrets("Leaking secrets: sending keys.") == "Leaking secrets: sending keys."


@pytest.mark.parametrize(
    "unit", ["token", "--", "a://", "mysql ", 'token="', "eyJ", "-----BEGIN PRIVATE KEY-----"]
)
def test_long_repetitive_text_does_not_stall_masking(unit):
    assert mask_secrets(unit * 5_000 + "\npassword=" + SECRET).count(SECRET) == 0
