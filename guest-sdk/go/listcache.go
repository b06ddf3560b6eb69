package wasmill

import "wasmill/internal/abi"

// listCache holds the lists that one call has read or cleared, each of them whole or not at all.
type listCache struct{ collections[item] }

// A list gets room for so many elements more than it has.
const spareElements = 2

func (c *listCache) append(cx *Context, element item) {
	slot := c.write(cx, codeListAppend, nil, element)
	if !slot.isWhole || len(slot.held) == mostHeld {
		slot.held, slot.isWhole = nil, false
		return
	}
	if slot.held == nil {
		slot.held = c.room(4 * spareElements)
	}
	slot.held = append(slot.held, element)
}

// page returns elements from start, which is empty for the first, and the next page's start if there is one.
func (c *listCache) page(cx *Context, start string) (elements []item, next string) {
	own := c.of(cx)
	if own.isWhole && start == "" {
		return own.held, ""
	}
	page := c.readPage(cx, start, pageItems)
	if start == "" {
		for slot, rows := range c.wholeGroups(cx, &page) {
			if slot.written != cx.call.round {
				slot.held = appendItems(c.room(rows.end-rows.first+spareElements), &page.Values, rows)
				slot.isWhole = true
			}
		}
		if own.isWhole {
			return own.held, ""
		}
	}
	rows := firstGroup(&page)
	return appendItems(make([]item, 0, rows.end), &page.Values, rows), page.Next
}

func appendItems(items []item, column *abi.Column, rows rowRange) []item {
	for row := rows.first; row < rows.end; row++ {
		items = append(items, itemAt(column, row))
	}
	return items
}
