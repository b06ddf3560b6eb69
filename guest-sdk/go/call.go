package wasmill

import (
	"fmt"
	"math"
	"slices"

	"wasmill/internal/abi"
)

// The slot of an event that has no key.
const noSlot = math.MaxUint32

// The kinds of event.
const (
	kindRecord = iota
	kindEventTimer
	kindProcessingTimer
	kindBroadcast
)

type slotTimer struct {
	slot  uint32
	timer Timer
}

// call is what one `on-columns` call has done so far. Only its buffers outlive it.
type call struct {
	setup   *Setup
	events  []abi.Event
	records []byte
	keys    abi.Column
	now     Timestamp

	// The event that is being handled, and its record.
	cx     Context
	record record
	// Whether that event has done what cannot be taken back here.
	hasEffect bool
	// Whether it is the first of a batch that is being handled.
	isBatch bool

	output   output
	commands []byte
	// Counts from 1, and rises when the commands are applied.
	round uint32
	// The values to set that are integers, which cross without being written as JSON.
	integers struct {
		heads []abi.Head
		data  []int64
	}

	// A timer that this call has set is due once the watermark reaches dueAt.
	hasTimer  bool
	dueAt     Timestamp
	cancelled map[slotTimer]struct{}
}

// cache holds what a call knows of one state.
type cache interface {
	// flush adds the commands that it has held back.
	flush(*call)
	forget()
}

func (c *call) begin(s *Setup, events []abi.Event, keys abi.Column, fields []abi.Column, records []byte, now Timestamp) {
	c.setup, c.events, c.keys, c.records, c.now = s, events, keys, records, now
	if c.record.fields != nil {
		c.record.fields.columns = fields
	}
	c.cx, c.round, c.isBatch, c.hasTimer, c.dueAt = Context{call: c}, 1, false, false, math.MaxInt64
	c.commands, c.integers.heads, c.integers.data = c.commands[:0], c.integers.heads[:0], c.integers.data[:0]
	c.output.reset()
	clear(c.cancelled)
	for _, cache := range s.caches {
		cache.forget()
	}
}

// end returns the call's commands.
func (c *call) end() []abi.Commands {
	for _, cache := range c.setup.caches {
		cache.flush(c)
	}
	integers := []abi.Column{{Kind: abi.IntegerColumn, Data: c.integers.data}}
	return []abi.Commands{c.output.commands(), {Buffer: c.commands, Heads: c.integers.heads, Columns: integers}}
}

func (c *call) bytesOf(event *abi.Event) []byte { return c.records[event.Start:][:event.Length] }

// reaches says whether there is such an event, and no timer that the call has set comes before it.
func (c *call) reaches(index uint32) bool {
	return int(index) < len(c.events) && !(c.hasTimer && c.dueAt <= Timestamp(c.events[index].Watermark))
}

// handle handles as many events as it can, and leaves their number in cx.index.
func (c *call) handle() error {
	for ; ; c.cx.index++ {
		switch err := c.handleUntilFailure(); {
		case err == nil || c.isBatch:
			return err
		case c.hasEffect:
			return abi.EventError{Event: c.cx.index, Cause: err}
		default:
			c.setup.metrics.undoEvent()
			c.push(codeFail, 0, c.cx.index, []byte(err.Error()), item{})
		}
	}
}

func (c *call) handleUntilFailure() (err error) {
	s, cx := c.setup, &c.cx
	defer func() { s.catch(recover(), &err) }()
	for ; c.reaches(cx.index); cx.index++ {
		cx.moveTo(cx.index)
		c.hasEffect = false
		s.metrics.event++
		if cx.event.Kind == kindRecord && s.onRecord != nil {
			if c.record.row, c.record.isRight = int(cx.event.Start), cx.event.Input == 1; c.record.fields == nil {
				c.record.bytes = c.bytesOf(cx.event)
			}
			err = s.onRecord(cx, &c.record)
		} else {
			err = c.handleOther()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) handleOther() error {
	s, cx := c.setup, &c.cx
	switch cx.event.Kind {
	case kindRecord:
		return c.handleBatch()
	case kindBroadcast:
		if s.broadcasts == nil {
			return errNoBroadcast
		}
		return s.broadcasts.OnBroadcast(cx, slices.Clone(c.bytesOf(cx.event)))
	case kindEventTimer, kindProcessingTimer:
		timer := Timer{Domain(cx.event.Kind - kindEventTimer), Timestamp(cx.event.Time)}
		if _, isCancelled := c.cancelled[slotTimer{cx.slot, timer}]; isCancelled {
			return nil
		}
		if s.timers == nil {
			return errNoTimers
		}
		return s.timers.OnTimer(cx, timer)
	}
	return fmt.Errorf("this SDK knows no event of kind %d", cx.event.Kind)
}

// handleBatch handles the run of one input's records that starts at the current event, and moves to the last of them.
func (c *call) handleBatch() error {
	end := c.cx.index + 1
	for c.reaches(end) && c.events[end].Kind == kindRecord && c.events[end].Input == c.cx.event.Input {
		end++
	}
	c.isBatch = true
	if err := c.setup.onBatch(&Batch{c, c.cx.index, end}); err != nil {
		return err
	}
	c.isBatch, c.cx.index = false, end-1
	return nil
}

func (c *call) noteSet(timer Timer) {
	if timer.Domain == EventTime {
		c.hasTimer, c.dueAt = true, min(c.dueAt, timer.Time)
	} else if timer.Time <= c.now {
		c.hasTimer, c.dueAt = true, math.MinInt64
	}
}

func (c *call) noteCancel(slot uint32, timer Timer) {
	if c.cancelled == nil {
		c.cancelled = map[slotTimer]struct{}{}
	}
	c.cancelled[slotTimer{slot, timer}] = struct{}{}
}
