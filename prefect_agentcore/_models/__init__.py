"""Calls of pydantic-ai models, for agents, judges and summaries. It needs the `ai` extra."""

from prefect_agentcore._models._asking import model_judge as model_judge, summarizer as summarizer
from prefect_agentcore._models._recorded import RecordedModel as RecordedModel, messages_json as messages_json
from prefect_agentcore._models._sharing import (
    share_enter_lock as share_enter_lock,
    share_model as share_model,
)
