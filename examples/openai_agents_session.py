"""An OpenAI Agents conversation on a tape. It needs OPENAI_API_KEY; each run adds a turn."""

import sys

from agents import Agent, Runner

from tapehead.adapters.openai_agents import TapeSession

agent = Agent(name="Assistant", instructions="Answer briefly.")
result = Runner.run_sync(agent, " ".join(sys.argv[1:]) or "Hello", session=TapeSession("demo", "sessions"))
print(result.final_output)
