"""The operations on the daemon as a whole."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import TYPE_CHECKING

from . import _wire, replies
from . import arguments as takes
from ._modes import M, iterator, method
from ._operations import Operations
from ._transfer import Transfer
from .errors import MemorydError

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Administration(Operations[M]):
    @method
    async def maintain(self, dry_run: bool = False) -> replies.Maintained:
        return replies.Maintained.of(await self._call("maintain", {"dry_run": dry_run}))

    @method
    async def verify(self, repair: bool = False) -> replies.Verified:
        return replies.Verified.of(await self._call("verify", {"repair": repair}))

    @method
    async def cypher(
        self, query: str, timeout: takes.Duration = 10, **options: Unpack[takes.Cypher]
    ) -> replies.Rows:
        """Runs a read-only query on a graph backend."""
        arguments = _wire.arguments({"query": query, "timeout": timeout, **options})
        call_timeout = self._timeout + _wire.seconds(timeout)
        return replies.Rows.of(await self._link.call("cypher", arguments, self._user, call_timeout))

    @method
    async def compact(self) -> replies.Compacted:
        return replies.Compacted.of(await self._call("compact", {}))

    @method
    async def key_rotate(self, keys: str | None = None) -> replies.Rotated:
        return replies.Rotated.of(await self._call("key.rotate", {"keys": keys}))

    @method
    async def backup(self, path: str | os.PathLike[str], **extent: Unpack[takes.Extent]) -> replies.BackedUp:
        """Writes an encrypted backup to a new file. Only the master key can open it."""
        async with Transfer(self._link, self._timeout) as transfer:
            saved = await transfer.save(path, extent)
            # The backup is complete even if the daemon does not get this confirmation.
            with suppress(MemorydError):
                await transfer.call("backup.confirm", {})
            return replies.BackedUp.of(saved)

    @method
    async def archive(
        self, path: str | os.PathLike[str], older_than: takes.Duration, **extent: Unpack[takes.Extent]
    ) -> replies.BackedUp:
        """Writes old memories to a new file, and deletes them once the file has been read back."""
        async with Transfer(self._link, self._timeout) as transfer:
            saved = await transfer.save(path, {**extent, "older_than": older_than})
            return replies.BackedUp.of(saved | await transfer.send(path))

    @method
    async def restore(
        self, path: str | os.PathLike[str], **options: Unpack[takes.Restore]
    ) -> replies.Restored:
        async with Transfer(self._link, self._timeout) as transfer:
            await transfer.call("restore.begin", options)
            # The first pass only verifies the file.
            await transfer.send(path)
            return replies.Restored.of((await transfer.send(path))["restore"])

    @method
    async def token_create(
        self, rights: takes.Rights, **grant: Unpack[takes.CreateToken]
    ) -> replies.CreatedToken:
        return replies.CreatedToken.of(await self._call("token.create", grant, rights=rights))

    @method
    async def token_list(self) -> list[replies.Token]:
        return [replies.Token.of(token) for token in (await self._call("token.list", {}))["tokens"]]

    @method
    async def token_revoke(self, id: str) -> replies.Token:
        return replies.Token.of(await self._call("token.revoke", {"id": id}))

    @iterator
    async def user_list(self, limit: int | None = None) -> AsyncGenerator[str, None]:
        async for user in self._pages("user.list", "users", {"limit": limit}):
            yield user

    @method
    async def quota_configure(self, **quota: Unpack[takes.ConfigureQuota]) -> replies.Quota:
        return replies.Quota.of(await self._call("quota.configure", quota))

    @method
    async def stop(self) -> int:
        """Asks the daemon to finish its requests and exit, and returns its pid."""
        return int((await self._call("stop", {}))["pid"])
