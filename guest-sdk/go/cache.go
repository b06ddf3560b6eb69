package wasmill

import (
	"slices"

	"wasmill/internal/abi"
)

// A slot's buffer is reused by later calls unless it has grown past this.
const mostKeptBytes = 1024

// cache holds a value state's values during one call, so that each is fetched and written at most once.
//
// It holds them as JSON. A decoded value would share its maps and slices with the operator, and changes
// to those would then last or not depending on where a batch ends.
type cache struct {
	state
	slots []cached
	// The packed lists that the host has returned, one after another.
	fetched []byte
}

type cached struct {
	// Either a part of `fetched`, or `own`.
	json, own                     []byte
	isKnown, isPresent, isChanged bool
	// The event that last wrote it, from whose time an expiry is counted.
	writer uint32
}

func newCache[T any](s *Setup, name string, kind uint32, options []StateOption) *cache {
	c := &cache{state: declare[T](s, name, kind, options)}
	s.caches = append(s.caches, c)
	return c
}

func (c *cache) slotOf(cx *Context) *cached {
	slot := cx.keyedSlot(c.label)
	if len(c.slots) == 0 {
		c.slots = slices.Grow(c.slots, len(cx.call.keys))[:len(cx.call.keys)]
	}
	return &c.slots[slot]
}

func (c *cache) get(cx *Context) (json []byte, present bool) {
	slot := c.slotOf(cx)
	if !slot.isKnown {
		start := len(c.fetched)
		c.fetched = abi.Host.ReadValues(c.fetched, c.id, cx.slot)
		for i, rest := cx.slot, c.fetched[start:]; len(rest) > 0; i++ {
			json, present, rest = nextItem(rest)
			if other := &c.slots[i]; !other.isKnown {
				other.json, other.isKnown, other.isPresent = json, true, present
			}
		}
	}
	return slot.json, slot.isPresent
}

func (c *cache) set(cx *Context, json []byte, present bool) {
	slot := c.slotOf(cx)
	slot.own = append(slot.own[:0], json...)
	slot.json, slot.isKnown, slot.isPresent, slot.isChanged, slot.writer = slot.own, true, present, true, cx.index
}

// write adds a command for each value that has changed.
func (c *cache) write(call *call) {
	for i := range c.slots {
		if slot := &c.slots[i]; slot.isChanged && slot.isPresent {
			call.push(codeSetValue, c.id, slot.writer, slot.json, nil)
		} else if slot.isChanged {
			call.push(codeClear, c.id, slot.writer, nil, nil)
		}
	}
}

func (c *cache) forget() {
	for i := range c.slots {
		slot := &c.slots[i]
		slot.json, slot.isKnown, slot.isChanged = nil, false, false
		if cap(slot.own) > mostKeptBytes {
			slot.own = nil
		}
	}
	c.slots, c.fetched = c.slots[:0], c.fetched[:0]
}
