-- No write in this script can fail. That matters because Redis does not undo a script that fails.
local state, records, order, log, write_lease = unpack(KEYS)
local expected, head, empty, holder, revision, change, keyring, only_deletes = unpack(ARGV, 1, 8)
local puts = tonumber(ARGV[9])

if (redis.call('HGET', state, 'head') or empty) ~= expected or (redis.call('GET', write_lease) or holder) ~= holder then
  return 0
end
-- A full server refuses a script only at its first write, and never at one that frees memory.
if only_deletes == '1' then
  redis.call('DEL', write_lease)
end
redis.call('HSET', state, 'head', head)
redis.call('HSET', log, revision, change)
if keyring ~= '' then
  redis.call('HSET', state, 'keyring', keyring)
end
for at = 10, 8 + 2 * puts, 2 do
  if redis.call('HSET', records, ARGV[at], ARGV[at + 1]) == 1 then
    redis.call('ZADD', order, 0, ARGV[at])
  end
end
for at = 10 + 2 * puts, #ARGV do
  if redis.call('HDEL', records, ARGV[at]) == 1 then
    redis.call('ZREM', order, ARGV[at])
  end
end
redis.call('DEL', write_lease)
return 1
