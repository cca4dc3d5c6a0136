-- Commits if the guard holds, and returns the head that the commit follows. This follows write.lua.
local head, change, start, width, known, last = unpack(ARGV, own, own + 5)

local before = redis.call('HGET', state, 'head')
if not before or #before ~= #head or not is_unleased() then
  return false
end
for at = own + 6, #ARGV, 2 do
  if redis.call('HGET', records, ARGV[at]) ~= ARGV[at + 1] then
    return false
  end
end
local field = '>I' .. width
local revision = struct.unpack(field, before, tonumber(start)) + 1
if revision <= tonumber(known) or revision > tonumber(last) then
  return false
end

local function with_revision(encoded, at)
  return string.sub(encoded, 1, at - 1) .. struct.pack(field, revision) .. string.sub(encoded, at + width)
end
write(with_revision(head, start + 0), string.format('%d', revision), with_revision(change, start + 1))
return before
