"""A method for each operation on a user's memories.

A reply with one field is returned as that field, and a reply in pages as a lazy iterator.
"""

from __future__ import annotations

import builtins
import copy
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, cast

from . import _wire, replies
from . import arguments as takes
from ._link import Link
from ._modes import Awaited, M, Scoped, iterator, method
from .replies import Memory

if TYPE_CHECKING:
    from typing_extensions import Unpack

Write = tuple[Literal["put", "update", "delete"], Mapping[str, Any]]

_FIRST_PAGE, _LARGEST_PAGE = 100, 1000


class Operations(Scoped[M]):
    _link: Link
    #: The user to act for, or None for the user that the connections were opened with.
    _user: str | None
    _timeout: float
    #: The link that blocks the thread, and the one that waits on the event loop.
    _links: tuple[Link, Link]
    _validators: builtins.list[Callable[..., Any]]

    def _awaited(self, on_loop: bool | None = None) -> Operations[Awaited]:
        """Returns a copy whose methods are coroutines, for code that serves both kinds of client.

        If the copy uses the blocking link, `finish` can run those coroutines without an event loop.
        """
        view = cast("Operations[Awaited]", copy.copy(self))
        view._is_blocking = False
        view._link = self._link if on_loop is None else self._links[on_loop]
        return view

    def _call(self, op: str, given: Mapping[str, Any], **more: Any) -> Coroutine[Any, Any, Any]:
        return self._link.call(op, _wire.arguments({**given, **more}), self._user, self._timeout)

    async def _pages(self, op: str, field: str, given: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        left, size, cursor = given.get("limit"), _FIRST_PAGE, given.get("cursor")
        while left != 0:
            page = await self._call(op, given, cursor=cursor, limit=size if left is None else min(size, left))
            for item in page[field]:
                yield item
            if (cursor := page.get("cursor")) is None:
                return
            given = {name: value for name, value in given.items() if name != "offset"}
            left = None if left is None else left - len(page[field])
            size = min(2 * size, _LARGEST_PAGE)

    @method
    async def call(self, op: str, /, **arguments: Any) -> Any:
        """Calls any operation by its name, and returns the reply as the daemon sent it."""
        return await self._call(op, arguments)

    @method
    async def put(self, text: str | None = None, **fields: Unpack[takes.Put]) -> replies.Stored:
        """Stores a memory, or replaces the one with its key.

        With `similar=N`, the reply lists the nearest earlier memories, which it may make outdated.
        """
        return replies.Stored.of(await self._call("put", fields, text=text))

    @method
    async def get(self, id: str | None = None, **address: Unpack[takes.Get]) -> Memory | None:
        """Reads one memory, by its id or its key."""
        # This is the most frequent call, and its arguments need no conversion.
        arguments: Any = address
        if id is not None:
            arguments["id"] = id
        memory = (await self._link.call("get", arguments, self._user, self._timeout))["memory"]
        return None if memory is None else Memory.of(memory)

    @method
    async def update(self, id: str | None = None, **change: Unpack[takes.Update]) -> replies.Stored:
        """Changes the fields in `set`, and clears those in `unset`."""
        return replies.Stored.of(await self._call("update", change, id=id))

    @method
    async def delete(self, id: str | None = None, **address: Unpack[takes.Delete]) -> int:
        """Deletes one memory. Returns 1, or 0 if there was no such memory."""
        return int((await self._call("delete", address, id=id))["deleted"])

    @method
    async def batch(
        self, ops: Iterable[Write], **options: Unpack[takes.Keyed]
    ) -> builtins.list[replies.Stored | replies.Deleted]:
        """Applies writes like `("put", {"text": "..."})` atomically."""
        steps = [{"op": op, "args": _wire.arguments(given)} for op, given in ops]
        results = (await self._call("batch", options, ops=steps))["results"]
        return [replies.Deleted.of(it) if "deleted" in it else replies.Stored.of(it) for it in results]

    @method
    async def import_(
        self, memories: Iterable[Memory | Mapping[str, Any]], **options: Unpack[takes.Import]
    ) -> replies.Imported:
        """Imports memories atomically, and skips those that were stored before."""
        incoming = [vars(it) if isinstance(it, Memory) else _wire.arguments(it) for it in memories]
        return replies.Imported.of(await self._call("import", options, memories=incoming))

    @method
    async def notes_sync(
        self, files: Iterable[Mapping[str, Any]], **options: Unpack[takes.SyncNotes]
    ) -> replies.NotesSynced:
        """Brings the memories of some files into step with the notes that those files now hold."""
        given = [_wire.arguments(file) for file in files]
        return replies.NotesSynced.of(await self._call("notes.sync", options, files=given))

    @method
    async def notes_list(self, **options: Unpack[takes.ListNoteFiles]) -> replies.SyncedFiles:
        """Returns a page of the files that the user has notes from."""
        return replies.SyncedFiles.of(await self._call("notes.list", options))

    @iterator
    async def list(self, **selection: Unpack[takes.List]) -> AsyncGenerator[Memory, None]:
        """Yields the selection in time order, up to `limit` memories if that is given."""
        async for memory in self._pages("list", "memories", selection):
            yield Memory.of(memory)

    @method
    async def count(self, **selection: Unpack[takes.Count]) -> int:
        return int((await self._call("count", selection))["count"])

    @method
    async def forget(self, **selection: Unpack[takes.Forget]) -> int:
        """Deletes a selection, or with `all=True` erases the user. Backups keep their copies."""
        return int((await self._call("forget", selection))["deleted"])

    @method
    async def forget_preview(self, **selection: Unpack[takes.Selection]) -> replies.ForgetPreview:
        """Tells which findings would be deleted with a selection, and which would stay."""
        return replies.ForgetPreview.of(await self._call("forget.preview", selection))

    @method
    async def recall(self, query: str | None = None, **options: Unpack[takes.Recall]) -> replies.Recalled:
        """Finds the memories that best match a query, a vector or both."""
        return replies.Recalled.of(await self._call("recall", options, query=query))

    @method
    async def similar(self, id: str, **options: Unpack[takes.Similar]) -> replies.Recalled:
        return replies.Recalled.of(await self._call("similar", options, id=id))

    @method
    async def settle(self, timeout: takes.Duration = 30) -> int:
        """Waits until the user's texts are embedded, and returns the number that still are not."""
        arguments = _wire.arguments({"timeout": timeout})
        call_timeout = self._timeout + _wire.seconds(timeout)
        return int((await self._link.call("settle", arguments, self._user, call_timeout))["unembedded"])

    @method
    async def context(
        self,
        query: str | None = None,
        *,
        session: str | None = None,
        messages: bool = False,
        **options: Unpack[takes.ContextOptions],
    ) -> replies.Prompt:
        """Builds an agent's next prompt, within a token budget."""
        return replies.Prompt.of(
            await self._call("context", options, query=query, session=session, messages=messages)
        )

    @method
    async def context_configure(self, **defaults: Unpack[takes.ConfigureContext]) -> replies.ContextDefaults:
        return replies.ContextDefaults.of(await self._call("context.configure", defaults))

    @iterator
    async def session_list(
        self, limit: int | None = None, **options: Unpack[takes.ListSessions]
    ) -> AsyncGenerator[replies.SessionInfo, None]:
        """Yields the sessions, most recently active first."""
        async for session in self._pages("session.list", "sessions", {"limit": limit, **options}):
            yield replies.SessionInfo.of(session)

    @method
    async def session_info(self, session: str, **options: Unpack[takes.Consistent]) -> replies.SessionInfo:
        return replies.SessionInfo.of(await self._call("session.info", options, session=session))

    @method
    async def session_prune(self, session: str, keep_last: int, **options: Unpack[takes.Keyed]) -> int:
        return int(
            (await self._call("session.prune", options, session=session, keep_last=keep_last))["deleted"]
        )

    @method
    async def session_end(self, session: str, **options: Unpack[takes.Keyed]) -> int:
        """Clears the session's working memory, and keeps its history."""
        return int((await self._call("session.end", options, session=session))["cleared"])

    @method
    async def collection_configure(
        self, collection: str = "default", **settings: Unpack[takes.ConfigureCollection]
    ) -> replies.CollectionSettings:
        return replies.CollectionSettings.of(
            await self._call("collection.configure", settings, collection=collection)
        )

    @method
    async def discovery_configure(self, **rules: Unpack[takes.ConfigureDiscovery]) -> replies.DiscoveryRules:
        return replies.DiscoveryRules.of(await self._call("discovery.configure", rules))

    @method
    async def link(self, from_: str, type: str, to: str, **options: Unpack[takes.Keyed]) -> bool:
        """Links two memories, as in `link(child, "child_of", parent)`. Returns False if the link existed."""
        return bool((await self._call("link", {"from": from_, **options}, type=type, to=to))["created"])

    @method
    async def unlink(
        self, from_: str, to: str, type: str | None = None, **options: Unpack[takes.Keyed]
    ) -> int:
        return int((await self._call("unlink", {"from": from_, **options}, type=type, to=to))["deleted"])

    @method
    async def related(self, id: str | None = None, **options: Unpack[takes.Related]) -> replies.Relatives:
        return replies.Relatives.of(await self._call("related", options, id=id))

    @method
    async def history(self, id: str | None = None, **address: Unpack[takes.History]) -> replies.Chain:
        """Lists what a memory has superseded and what has superseded it, oldest first."""
        return replies.Chain.of(await self._call("history", address, id=id))

    @method
    async def conflicts(self, **options: Unpack[takes.Conflicts]) -> replies.Conflicts:
        """Finds pairs of current facts that are so alike that one may outdate the other."""
        return replies.Conflicts.of(await self._call("conflicts", options))

    @method
    async def project_list(self) -> replies.Projects:
        return replies.Projects.of(await self._call("project.list", {}))

    @method
    async def project_configure(
        self, projects: Iterable[takes.Project], if_version: str | None = None, **options: Unpack[takes.Keyed]
    ) -> replies.Projects:
        """Replaces the whole list of projects."""
        saved = await self._call("project.configure", options, projects=[*projects], if_version=if_version)
        return replies.Projects.of(saved)

    async def _indexes(self, op: str, given: Mapping[str, Any], **more: Any) -> builtins.list[replies.Index]:
        return [replies.Index.of(index) for index in (await self._call(op, given, **more))["indexes"]]

    @method
    async def index_create(
        self, path: str, type: takes.IndexType = "field", **options: Unpack[takes.Keyed]
    ) -> builtins.list[replies.Index]:
        return await self._indexes("index.create", options, path=path, type=type)

    @method
    async def index_list(self) -> builtins.list[replies.Index]:
        return await self._indexes("index.list", {})

    @method
    async def index_drop(
        self, path: str, type: takes.IndexType | None = None, **options: Unpack[takes.Keyed]
    ) -> builtins.list[replies.Index]:
        return await self._indexes("index.drop", options, path=path, type=type)

    @method
    async def settings_get(self) -> replies.SavedSettings:
        """Returns the settings and indexes that the user has saved."""
        return replies.SavedSettings.of(await self._call("settings.get", {}))

    @method
    async def info(self) -> replies.Info:
        return replies.Info.of(await self._call("info", {}))

    @method
    async def stats(self, all_users: bool = False) -> replies.Figures:
        """Returns the user's metrics, or with `all_users` the whole daemon's metrics and alerts."""
        return replies.Figures.of(await self._call("stats", {"all_users": all_users}))

    @method
    async def analytics(self, **options: Unpack[takes.Analytics]) -> replies.Analysis:
        """Reports what the memories are about, and when and how they are used."""
        return replies.Analysis.of(await self._call("analytics", options))
