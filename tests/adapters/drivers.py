"""The three adapters behind one interface: add a text to a session, and read its texts."""

import uuid


class Claude:
    def __init__(self, root, **options):
        from tapehead.adapters.claude_agent import TapeSessionStore

        self.store = TapeSessionStore(root, **options)

    async def add(self, session, text):
        entry = {"type": "user", "uuid": str(uuid.uuid4()), "message": {"role": "user", "content": text}}
        await self.store.append({"project_key": "p", "session_id": session}, [entry])

    async def read(self, session):
        entries = await self.store.load({"project_key": "p", "session_id": session})
        return [entry["message"]["content"] for entry in entries or []]

    async def delete(self, session):
        await self.store.delete({"project_key": "p", "session_id": session})


class OpenAI:
    def __init__(self, root, **options):
        from tapehead.adapters.openai_agents import TapeSession

        self.session = lambda name: TapeSession(name, root, **options)

    async def add(self, session, text):
        await self.session(session).add_items([{"role": "user", "content": text}])

    async def read(self, session):
        return [item["content"] for item in await self.session(session).get_items()]

    async def delete(self, session):
        await self.session(session).clear_session()


class LangGraph:
    """A checkpoint for each text. It also holds the last texts as a list, so that frames refer to each other."""

    def __init__(self, root, **options):
        from tapehead.adapters.langgraph import TapeSaver

        self.saver = TapeSaver(root, **options)
        self.texts = {}

    async def add(self, session, text):
        from langgraph.checkpoint.base import empty_checkpoint

        texts = self.texts[session] = [*self.texts.get(session, [])[-20:], text.ljust(200)]
        checkpoint = {**empty_checkpoint(), "channel_values": {"text": text, "texts": texts}}
        config = {"configurable": {"thread_id": session, "checkpoint_ns": ""}}
        await self.saver.aput(config, checkpoint, {}, {})

    async def read(self, session):
        found = self.saver.alist({"configurable": {"thread_id": session}})
        values = [item.checkpoint["channel_values"] async for item in found][::-1]
        assert all(value["texts"][-1] == value["text"].ljust(200) for value in values)
        return [value["text"] for value in values]

    async def delete(self, session):
        await self.saver.adelete_thread(session)


DRIVERS = {"claude_agent_sdk": Claude, "agents": OpenAI, "langgraph": LangGraph}
