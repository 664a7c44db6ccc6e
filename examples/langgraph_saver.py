"""A LangGraph thread on a tape. Run it twice: the second run goes on from the first."""

from langgraph.graph import START, MessagesState, StateGraph

from tapehead.adapters.langgraph import TapeSaver


def reply(state: MessagesState) -> dict:
    return {"messages": [("ai", f"That is message {len(state['messages'])} of this thread.")]}


graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(TapeSaver("threads"))
state = graph.invoke({"messages": [("user", "Hello")]}, {"configurable": {"thread_id": "demo"}})
print(state["messages"][-1].content)
