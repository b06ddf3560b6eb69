package wasmill

import (
	"iter"

	"wasmill/internal/abi"
)

const (
	// The most entries or elements that are asked for at once.
	pageItems = 256
	// A map or list that grows beyond this is left to the host.
	mostHeld = 1024
	// A state that holds more text than this drops all that it holds.
	mostHeldBytes = 2 << 20
	// The most entries or elements that a state has room for between calls.
	mostPooled = 1 << 14
)

// collections holds what one call knows of a state's maps or lists, whose entries or elements are of type T.
// A write is both noted here and given as a command, so what is held can be dropped once that is applied.
type collections[T any] struct {
	state
	slots []collection[T]
	// Most collections are small, and take their room from here so as not to allocate.
	pool []T
	// The size of the text that has been read or written since all was last dropped.
	bytes int
}

type collection[T any] struct {
	held []T
	// Whether it has nothing but what is held.
	isWhole bool
	// The round of its last write. The host has yet to see a write of the current one.
	written uint32
}

// of returns the collection of the event's key, or the only one if the state has no key.
func (c *collections[T]) of(cx *Context) *collection[T] {
	if len(c.slots) == 0 {
		c.slots = slotsFor(c.slots, cx)
	}
	if c.kind >= stateSplitList {
		return &c.slots[0]
	}
	return &c.slots[cx.keyedSlot(c.label)]
}

// room returns an empty slice with this capacity, which lasts until the next call.
func (c *collections[T]) room(count int) []T {
	if len(c.pool)+count > cap(c.pool) {
		c.pool = make([]T, 0, max(count, min(2*cap(c.pool), mostPooled)))
	}
	start := len(c.pool)
	c.pool = c.pool[:start+count]
	return c.pool[start : start : start+count]
}

func (c *collections[T]) dropAll(cx *Context) {
	cx.call.apply()
	clear(c.slots)
	c.pool, c.bytes = nil, 0
}

// write gives a command for the event's collection, and returns that.
func (c *collections[T]) write(cx *Context, code uint16, key []byte, value item) *collection[T] {
	if c.kind == stateBroadcast && cx.event.Kind != kindBroadcast {
		fail("%s is broadcast state, which only `OnBroadcast` may write", c.label)
	}
	slot := c.of(cx)
	if c.bytes += len(key) + len(value.text); c.bytes > mostHeldBytes {
		c.dropAll(cx)
	}
	cx.call.push(code, c.id, cx.index, key, value)
	slot.written = cx.call.round
	return slot
}

func (c *collections[T]) clear(cx *Context) {
	slot := c.write(cx, codeClear, nil, item{})
	// A loop may still be reading what was held, so its room is not used again.
	slot.held, slot.isWhole = nil, true
}

// readPage reads from the host, which first gets any writes to the event's collection.
func (c *collections[T]) readPage(cx *Context, start string, limit uint32) abi.Page {
	if c.bytes > mostHeldBytes {
		c.dropAll(cx)
	} else if c.of(cx).written == cx.call.round {
		cx.call.apply()
	}
	page := abi.Host.ReadPage(c.id, cx.index, start, limit)
	c.bytes += len(page.Keys.Text) + len(page.Values.Text)
	return page
}

// rowRange is the rows from first up to end.
type rowRange struct{ first, end int }

// firstGroup returns the rows of a page that were asked for.
func firstGroup(page *abi.Page) rowRange { return rowRange{0, int(page.Groups[0].Rows)} }

// wholeGroups yields the groups of a first page that are all of a collection which is not yet held whole.
func (c *collections[T]) wholeGroups(cx *Context, page *abi.Page) iter.Seq2[*collection[T], rowRange] {
	return func(yield func(*collection[T], rowRange) bool) {
		var rows rowRange
		for i, group := range page.Groups {
			rows = rowRange{rows.end, rows.end + int(group.Rows)}
			var slot *collection[T]
			if i > 0 {
				slot = &c.slots[group.Slot]
			} else if page.Next == "" {
				slot = c.of(cx)
			}
			if slot != nil && !slot.isWhole && !yield(slot, rows) {
				return
			}
		}
	}
}

func (*collections[T]) flush(*call) {}

func (c *collections[T]) forget() {
	clear(c.slots)
	clear(c.pool)
	c.slots, c.pool, c.bytes = c.slots[:0], c.pool[:0], 0
}
