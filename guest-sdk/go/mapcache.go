package wasmill

import (
	"iter"
	"slices"

	"wasmill/internal/abi"
)

// mapCache holds the entries that one call has read or written, in order for each map. An entry with no
// value is known to be absent.
type mapCache struct {
	collections[entry]
	// Room in which to encode a key.
	key []byte
}

type entry struct {
	key   mapKey
	value item
}

// search returns the place of the first entry that is not below key.
func search(entries []entry, key mapKey) (place int, found bool) {
	for end := len(entries); place < end; {
		middle := (place + end) >> 1
		if order := entries[middle].key.compare(key); order == 0 {
			return middle, true
		} else if order < 0 {
			place = middle + 1
		} else {
			end = middle
		}
	}
	return place, false
}

func (c *mapCache) insert(slot *collection[entry], place int, key mapKey, value item) {
	if slot.held == nil {
		slot.held = c.room(2)
	}
	slot.held = append(slot.held, entry{})
	if place < len(slot.held)-1 {
		copy(slot.held[place+1:], slot.held[place:])
	}
	slot.held[place] = entry{key, value}
}

func (c *mapCache) put(slot *collection[entry], entry entry) {
	if place, found := search(slot.held, entry.key); found {
		slot.held[place].value = entry.value
	} else {
		c.insert(slot, place, entry.key, entry.value)
	}
}

// learn takes an entry from the host, unless the call knows better.
func (c *mapCache) learn(slot *collection[entry], key mapKey, value item) {
	if place, found := search(slot.held, key); !found && !slot.isWhole {
		c.insert(slot, place, key, value)
	}
}

// bound drops what is held of a map if that is too much to insert into cheaply.
func (c *mapCache) bound(cx *Context, slot *collection[entry]) {
	if len(slot.held) > mostHeld {
		if slot.written == cx.call.round {
			cx.call.apply()
		}
		slot.held, slot.isWhole = slot.held[:0], false
	}
}

func (c *mapCache) get(cx *Context, key mapKey) item {
	slot := c.of(cx)
	if place, found := search(slot.held, key); found {
		return slot.held[place].value
	} else if slot.isWhole {
		return item{}
	}
	if c.bound(cx, slot); c.bytes > mostHeldBytes {
		c.dropAll(cx)
	}
	c.key = key.append(c.key[:0])
	keys, values := abi.Host.ReadEntries(c.id, cx.index, c.key)
	c.bytes += len(keys.Text) + len(values.Text)
	value := itemAt(&values, 0)
	c.learn(slot, key, value)
	for row, later := 1, *cx; row < rowsOf(&keys); row++ {
		if guess := keyAt(&keys, row); guess.kind != itemMissing {
			later.moveTo(cx.index + uint32(row))
			c.learn(c.of(&later), guess, itemAt(&values, row))
		}
	}
	return value
}

// set removes the entry if it is given no value.
func (c *mapCache) set(cx *Context, key mapKey, value item) {
	code := uint16(codeMapSet)
	if value.kind == itemMissing {
		code = codeMapRemove
	}
	c.key = key.append(c.key[:0])
	slot := c.write(cx, code, c.key, value)
	c.put(slot, entry{key, value})
	c.bound(cx, slot)
}

// from yields the entries whose keys are not below first.
func (c *mapCache) from(cx *Context, first mapKey) iter.Seq2[mapKey, item] {
	return func(yield func(mapKey, item) bool) {
		// Pages grow from a small one, since many loops want only the first few entries.
		for start, isAfter, limit := first, false, pageItems/8; ; limit = min(4*limit, pageItems) {
			page, hasMore := c.page(cx, start, isAfter, limit)
			for _, entry := range page {
				if entry.value.kind != itemMissing && !yield(entry.key, entry.value) {
					return
				}
			}
			if !hasMore {
				return
			}
			start, isAfter = page[len(page)-1].key, true
		}
	}
}

// page returns a copy of up to limit entries from start, or from just after it.
func (c *mapCache) page(cx *Context, start mapKey, isAfter bool, limit int) (entries []entry, hasMore bool) {
	if slot := c.of(cx); slot.isWhole {
		place, found := search(slot.held, start)
		if found && isAfter {
			place++
		}
		rest := slot.held[place:]
		return slices.Clone(rest[:min(limit, len(rest))]), len(rest) > limit
	}
	if c.key = start.append(c.key[:0]); isAfter {
		c.key = append(c.key, 0)
	}
	page := c.readPage(cx, string(c.key), uint32(limit))
	if start.kind == itemMissing {
		for slot, rows := range c.wholeGroups(cx, &page) {
			own := slot.held
			slot.held, slot.isWhole = appendEntries(c.room(rows.end-rows.first+len(own)), &page, rows), true
			for _, entry := range own {
				c.put(slot, entry)
			}
		}
	}
	rows := firstGroup(&page)
	return appendEntries(make([]entry, 0, rows.end), &page, rows), page.Next != ""
}

func appendEntries(entries []entry, page *abi.Page, rows rowRange) []entry {
	for row := rows.first; row < rows.end; row++ {
		entries = append(entries, entry{keyAt(&page.Keys, row), itemAt(&page.Values, row)})
	}
	return entries
}
