"""The proxy's two requests. It waits, reports and cancels as any outside agent does."""

from typing import Any

from ninja import Router
from pydantic import BaseModel, Field

from audit.access import Role
from oversight.api.access import Call, Token
from oversight.gateway import calls, conversations
from oversight.gateway.mcp import definitions
from oversight.gateway.routes import (
    REFUSALS,
    AboutCall,
    Done,
    GateAnswer,
    InConversation,
    Patience,
    Short,
    run_of,
)

_OVERTAKEN = "The tool's definition has changed since this call was allowed. Make a new call."


class McpTool(BaseModel, extra="forbid", strict=True):
    tool: str = Field(pattern=r"^mcp__[A-Za-z0-9_-]{1,195}$")
    definition: dict[str, Any] | None


class McpTools(InConversation):
    tools: list[McpTool] = Field(max_length=100)


class McpAsk(AboutCall, McpTool):
    arguments: dict[str, Any] = {}
    attempt: Short = ""
    patience: Patience = None


router = Router(auth=Token(Role.AGENT), tags=["gate"])


@router.post("/tools", response={200: Done, **REFUSALS})
def list_mcp_tools(request: Call, body: McpTools) -> Done:
    """Records the definitions that an MCP server gave, for an admin to confirm."""
    conversations.find(request.auth, body.agent, body.conversation)  # It checks the token's reach.
    for each in body.tools:
        definitions.see(request.auth, each.tool, each.definition)
    return Done()


@router.post("/ask", response={200: GateAnswer, **REFUSALS})
def ask_about_mcp_call(request: Call, body: McpAsk) -> GateAnswer:
    """As `/gate/ask`, with the effect that an admin confirmed for this very definition."""
    run = run_of(request, body)
    call = calls.OutsideCall(
        body.id, body.tool, body.arguments, editable=tuple(body.arguments), patience=body.patience
    )
    call = definitions.as_defined(call, definitions.see(request.auth, body.tool, body.definition))
    answer = calls.ask(request.auth, run, call, body.attempt)
    if call.asks and answer.verdict == "allow" and not answer.by_person:
        answer = calls.Answer("deny", reason=_OVERTAKEN)  # A hook went by the old definition.
    return GateAnswer(run=run, **answer._asdict())
