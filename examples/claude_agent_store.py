"""A Claude Agent conversation on a tape. It needs ANTHROPIC_API_KEY; each run adds a turn."""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from tapehead.adapters.claude_agent import TapeSessionStore


async def main() -> None:
    options = ClaudeAgentOptions(session_store=TapeSessionStore("sessions"), continue_conversation=True)
    async for message in query(prompt=" ".join(sys.argv[1:]) or "Hello", options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


asyncio.run(main())
