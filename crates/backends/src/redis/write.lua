-- Both kinds of commit start with this. Their own arguments follow the records, from `own` on.
local state, records, order, log, write_lease = unpack(KEYS)
local holder, only_deletes = ARGV[1], ARGV[2]
local deletes = 5 + 2 * ARGV[3]
local own = deletes + ARGV[4]

local function is_unleased()
  return (redis.call('GET', write_lease) or holder) == holder
end

-- No write in this function can fail. That matters because Redis does not undo a script that fails.
local function write(head, revision, change)
  -- A full server refuses a script only at its first write, and never at one that frees memory.
  if only_deletes == '1' then
    redis.call('DEL', write_lease)
  end
  redis.call('HSET', state, 'head', head)
  redis.call('HSET', log, revision, change)
  for at = 5, deletes - 1, 2 do
    if redis.call('HSET', records, ARGV[at], ARGV[at + 1]) == 1 then
      redis.call('ZADD', order, 0, ARGV[at])
    end
  end
  for at = deletes, own - 1 do
    if redis.call('HDEL', records, ARGV[at]) == 1 then
      redis.call('ZREM', order, ARGV[at])
    end
  end
  redis.call('DEL', write_lease)
end
