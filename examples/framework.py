"""What a framework would add to the loop: tool schemas from signatures, a subagent, and automatic summaries.

pip install ".[openai]"
export OPENAI_API_KEY=...        # and OPENAI_BASE_URL for another server
python examples/framework.py MODEL "Have a helper count the words in this sentence."
"""

import inspect
import json
import sys
from dataclasses import replace

import msgspec
import openai

from tapehead import Store
from tapehead.session import Session, current_call, run
from tapehead.session.clients.openai import chat

CONTEXT_CHARACTERS_MAX = 200_000
STEPS_MAX = 50


def definition(tool):
    """A tool's definition, from its name, its docstring and its arguments' types."""
    parameters = inspect.signature(tool).parameters.values()
    schema = {
        "type": "object",
        "properties": {each.name: msgspec.json.schema(each.annotation) for each in parameters},
        "required": [each.name for each in parameters if each.default is each.empty],
    }
    return {"type": "function", "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}}


def summarise(s, model):
    """Once the context is too long, put a summary in place of its older half."""
    context, cuts = s.context(), s.cuts()
    if len(json.dumps(context.messages)) <= CONTEXT_CHARACTERS_MAX or len(cuts) < 2:
        return
    keep_from = cuts[len(cuts) // 2]
    older = context.messages[: context.seqs.index(keep_from)]
    ask = {"role": "user", "content": "Sum up the conversation so far, for your own later use."}
    summary = model(replace(context, messages=[*older, ask]), lambda delta: None).choices[0].message.content
    if summary:
        s.compact({"role": "user", "content": f"What happened so far: {summary}"}, keep_from)


def agent(store, key, model, tools, prompt):
    """Returns the answer. It takes one step at a time, to look at the context's size between them."""
    with Session.in_store(store, key, "openai") as s:
        s.configure(tools=[definition(tool) for tool in tools])
        s.add({"role": "user", "content": prompt})
        for _ in range(STEPS_MAX):
            summarise(s, model)
            last = run(s, model, {tool.__name__: tool for tool in tools}, max_steps=1, parallel=4).messages[-1]
            if last["role"] == "assistant":
                return last["content"]
    raise RuntimeError(f"no answer after {STEPS_MAX} steps")


def count_words(text: str):
    """Count the words in a text."""
    return len(text.split())


def main(model_name, prompt):
    store, model = Store("agents"), chat(openai.OpenAI(), model_name)

    def delegate(task: str):
        """Give a task to a helper that knows nothing else, and get its answer."""
        call = current_call()  # a subagent is a tool with a session of its own, here named after its call
        return agent(store, f"main/{call.seq}/{call.id}", model, [count_words], task)

    print(agent(store, "main", model, [delegate], prompt))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
