package wasmill

import (
	"slices"

	"wasmill/internal/abi"
)

// valueCache holds a value state's values during one call, so that each is fetched and written at most once.
//
// Like the other caches it holds items. A decoded value would share its maps and slices with the operator,
// and changes to those would then last or not depending on where a call ends.
type valueCache struct {
	state
	slots []cachedValue
}

type cachedValue struct {
	item
	isKnown, isChanged bool
	// The event that last wrote it, from whose time an expiry is counted.
	writer uint32
}

// slotsFor gives a cache's empty slots, whose memory is zero, one for each key of the call.
func slotsFor[T any](slots []T, cx *Context) []T {
	count := max(rowsOf(&cx.call.keys), 1)
	return slices.Grow(slots, count)[:count]
}

// prepare is called for a slot that is out of range: the cache's first use in a call, or an event with no key.
func (c *valueCache) prepare(cx *Context) {
	cx.keyedSlot(c.label)
	c.slots = slotsFor(c.slots, cx)
}

// integer returns the key's slot if that holds an integer. Counts are the commonest state, and this, unlike
// get and set, is small enough to be inlined.
func (c *valueCache) integer(cx *Context) *cachedValue {
	if int(cx.slot) < len(c.slots) && c.slots[cx.slot].kind == itemInteger {
		return &c.slots[cx.slot]
	}
	return nil
}

func (c *valueCache) get(cx *Context) item {
	if int(cx.slot) >= len(c.slots) {
		c.prepare(cx)
	}
	slot := &c.slots[cx.slot]
	if !slot.isKnown {
		c.fetch(cx.slot)
	}
	return slot.item
}

func (c *valueCache) fetch(first uint32) {
	values := abi.Host.ReadValues(c.id, first)
	slots := c.slots[first:][:rowsOf(&values)]
	for row := range slots {
		if slot := &slots[row]; !slot.isKnown {
			slot.item, slot.isKnown = itemAt(&values, row), true
		}
	}
}

func (c *valueCache) set(cx *Context, value item) {
	if int(cx.slot) >= len(c.slots) {
		c.prepare(cx)
	}
	slot := &c.slots[cx.slot]
	slot.item, slot.isKnown, slot.isChanged, slot.writer = value, true, true, cx.index
	cx.call.hasEffect = true
}

func (c *valueCache) flush(call *call) {
	heads, data := call.integers.heads, call.integers.data
	for i := range c.slots {
		switch slot := &c.slots[i]; {
		case !slot.isChanged:
		case slot.kind == itemInteger:
			heads = append(heads, headOf(codeSetValue, c.id, slot.writer))
			data = append(data, slot.number)
		case slot.kind == itemMissing:
			call.push(codeClear, c.id, slot.writer, nil, item{})
		default:
			call.push(codeSetValue, c.id, slot.writer, nil, slot.item)
		}
	}
	call.integers.heads, call.integers.data = heads, data
}

func (c *valueCache) forget() {
	clear(c.slots)
	c.slots = c.slots[:0]
}
