"""An agent that fetches the context, calls a reply function, and stores both turns."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from . import arguments as takes
from ._modes import Awaited, M, method, result_of
from ._operations import Operations
from ._wrap import F, wrap
from .session import Session

#: A reply function takes the context, as text or as chat messages, and the person's message.
Replier = Callable[[Any, str], str | Awaitable[str]]


class Agent(Session[M]):
    def __init__(
        self,
        client: Operations[M],
        name: str | None,
        reply: Replier,
        messages: bool,
        options: takes.ContextOptions,
    ) -> None:
        super().__init__(client, name)
        self._reply, self._messages, self._options = reply, messages, options

    @method
    async def respond(self, message: str) -> str:
        """Returns the reply.

        The message is stored before `reply` runs, so a failure there does not lose it.
        """
        prompt = await self._client.context(
            message, session=self.name, messages=self._messages, **self._options
        )
        await self._client.put(message, session=self.name, origin="observation")
        answer = await result_of(self._reply(prompt.messages if self._messages else prompt.text, message))
        if answer.strip():
            await self._client.put(answer, session=self.name, origin="intention")
        return answer

    def tool(self, function: F) -> F:
        """Wraps a function so that each call is recorded, with its result or its exception."""
        signature, name = inspect.signature(function), function.__name__

        async def run(client: Operations[Awaited], arguments: Any, options: Any) -> Any:
            session = Session(client, self.name)
            named = signature.bind(*arguments, **options).arguments
            try:
                result = await result_of(function(*arguments, **options))
            except Exception as error:
                await session.record_tool_call(name, named, f"{type(error).__name__}: {error}")
                raise
            await session.record_tool_call(name, named, result)
            return result

        return wrap(self._client, function, run)
