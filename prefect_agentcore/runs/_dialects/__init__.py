"""The forms in which SDKs write requests and answers, and one form in which to read them all."""

from prefect_agentcore.runs._dialects._names import Dialect as Dialect
from prefect_agentcore.runs._dialects._reader import DialectReader as DialectReader
