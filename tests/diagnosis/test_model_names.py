import pytest

from turngraph.diagnosis.model_names import is_another_model

SAME = """
claude-sonnet-4-5 claude-sonnet-4-5-20250929
claude-sonnet-4-0 claude-sonnet-4-20250514
claude-3-5-haiku-latest claude-3-5-haiku-20241022
claude-opus-4-6[1m] claude-opus-4-6
sonnet claude-sonnet-4-5-20250929
anthropic/claude-sonnet-4.5 anthropic/claude-4.5-sonnet-20250929
us.anthropic.claude-sonnet-4-5-20250929-v1:0 claude-sonnet-4-5-20250929
claude-3-5-sonnet-v2@20241022 claude-3-5-sonnet-20241022
arn:aws:bedrock:us-east-1:1:application-inference-profile/x1 claude-opus-4-1
gpt-4o gpt-4o-2024-08-06
gpt-4 gpt-4-0613
gpt-35-turbo gpt-3.5-turbo-0125
gpt4o-prod-2 gpt-4o-2024-11-20
support-bot gpt-4o-mini-2024-07-18
chatgpt-4o-latest gpt-4o-2024-08-06
o3 o3-2025-04-16
openrouter/auto google/gemini-2.5-pro
deepseek/deepseek-r1:free deepseek/deepseek-r1
deepseek-chat deepseek-v4-flash
models/gemini-2.5-flash gemini-2.5-flash-preview-09-2025
gemini-2.0-flash gemini-2.0-flash-001
gemini-flash-latest gemini-2.5-flash
mistral-large-latest mistral-large-2411
llama3.1 llama3.1:8b
house-model house-model-20260101
"""
DIFFERENT = """
claude-opus-4-5 claude-sonnet-4-5-20250929
claude-opus-4-5 claude-opus-4-1-20250805
claude-sonnet-4 claude-sonnet-4-5
claude-3-5-sonnet-20241022 claude-3-5-sonnet-20240620
claude-sonnet-4-5 glm-4.5
sonnet claude-haiku-4-5
gpt-4o gpt-4o-mini-2024-07-18
gpt-4o-mini gpt-4o
gpt-4o gpt-4
gpt-5 gpt-5.1
gpt-5.3-codex gpt-5.3
o3 o3-mini
gemini-2.5-pro gemini-2.5-flash
gemini-2.5-flash gemini-2.5-flash-lite
llama-3.1-70b llama-3.1-8b
model-a model-b
"""


@pytest.mark.parametrize("pair", SAME.strip().splitlines())
def test_a_snapshot_alias_or_deployment_is_the_same_model(pair):
    assert not is_another_model(*pair.split())


@pytest.mark.parametrize("pair", DIFFERENT.strip().splitlines())
def test_another_tier_version_or_pinned_snapshot_is_another_model(pair):
    assert is_another_model(*pair.split())
