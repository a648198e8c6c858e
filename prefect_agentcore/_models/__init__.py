"""Calls of pydantic-ai models, for agents, judges and summaries. It needs the `ai` extra."""

from prefect_agentcore._models._asking import model_judge as model_judge, summarizer as summarizer
from prefect_agentcore._models._conversation import Conversation as Conversation
from prefect_agentcore._models._json import message_json as message_json
from prefect_agentcore._models._recorded import RecordedModel as RecordedModel
from prefect_agentcore._models._sharing import (
    share_enter_lock as share_enter_lock,
    share_model as share_model,
)
from prefect_agentcore._models._view import with_view as with_view, without_view as without_view
