-- Commits if the head is the expected one. This follows write.lua.
local expected, head, empty, revision, change, keyring = unpack(ARGV, own, own + 5)

if (redis.call('HGET', state, 'head') or empty) ~= expected or not is_unleased() then
  return 0
end
write(head, revision, change)
if keyring ~= '' then
  redis.call('HSET', state, 'keyring', keyring)
end
return 1
