package wasmill

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"wasmill/internal/abi"
)

// The batch interface's buffers are specified in operator.wit.
const (
	eventBytes = 32
	noSlot     = math.MaxUint32
	absent     = math.MaxUint32
)

const (
	kindRecord = iota
	kindEventTimer
	kindProcessingTimer
	kindBroadcast
)

const (
	codeEmit = iota
	codeSetValue
	codeClear
	codeMapSet
	codeMapRemove
	codeListAppend
	codeSetTimer
	codeCancelTimer
	codeEmitWatermark
)

var little = binary.LittleEndian

// nextItem splits the first item off a packed list.
func nextItem(list []byte) (item []byte, present bool, rest []byte) {
	length := little.Uint32(list)
	if length == absent {
		return nil, false, list[4:]
	}
	return list[4 : 4+length], true, list[4+length:]
}

type slotTimer struct {
	slot  uint32
	timer Timer
}

// call is what one `on-batch` call has done so far. Only its buffers outlive it.
type call struct {
	now      Timestamp
	keys     []Key
	commands []byte
	// Room in which to encode a value and a map key.
	value, mapKey []byte
	// For each state and slot, the round of its last write. A round ends when commands are applied.
	written []uint32
	round   uint32
	// A timer that this call has set is due once the watermark reaches dueAt.
	hasTimer  bool
	dueAt     Timestamp
	cancelled map[slotTimer]struct{}
}

func (c *call) begin(s *Setup, keys []byte, now Timestamp) {
	c.now, c.round, c.hasTimer, c.dueAt = now, 1, false, math.MaxInt64
	c.keys, c.commands, c.written = c.keys[:0], c.commands[:0], c.written[:0]
	clear(c.cancelled)
	// One copy holds every key, so that users may keep them.
	for text := string(keys); len(keys) > 0; {
		end := 4 + little.Uint32(keys)
		c.keys = append(c.keys, Key(text[4:end]))
		text, keys = text[end:], keys[end:]
	}
	for _, cache := range s.caches {
		cache.forget()
	}
}

// handle returns how many events it has handled.
func (c *call) handle(s *Setup, events, values []byte) (uint32, error) {
	cx := &Context{call: c}
	for event := range slices.Chunk(events, eventBytes) {
		cx.time, cx.watermark = Timestamp(little.Uint64(event)), Timestamp(little.Uint64(event[8:]))
		cx.slot, cx.kind = little.Uint32(event[16:]), little.Uint16(event[28:])
		if c.hasTimer && c.dueAt <= cx.watermark {
			break
		}
		record := values[little.Uint32(event[20:]):][:little.Uint32(event[24:])]
		if err := c.dispatch(s, cx, record, little.Uint16(event[30:]) == 1); err != nil {
			return 0, err
		}
		cx.index++
	}
	return cx.index, nil
}

func (c *call) dispatch(s *Setup, cx *Context, record []byte, right bool) error {
	switch cx.kind {
	case kindRecord:
		return s.onRecord(cx, record, right)
	case kindBroadcast:
		if s.broadcasts == nil {
			return errNoBroadcast
		}
		return s.broadcasts.OnBroadcast(cx, slices.Clone(record))
	case kindEventTimer, kindProcessingTimer:
		timer := Timer{Domain(cx.kind - kindEventTimer), cx.time}
		if _, isCancelled := c.cancelled[slotTimer{cx.slot, timer}]; isCancelled {
			return nil
		}
		if s.timers == nil {
			return errNoTimers
		}
		return s.timers.OnTimer(cx, timer)
	}
	return fmt.Errorf("this SDK knows no event of kind %d", cx.kind)
}

func (c *call) push(code uint16, target, event uint32, a, b []byte) {
	out := little.AppendUint64(c.commands, uint64(code)|uint64(target)<<16|uint64(event)<<32)
	out = little.AppendUint64(out, uint64(len(a))|uint64(len(b))<<32)
	c.commands = append(append(out, a...), b...)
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

func (c *call) place(state, slot uint32) int { return int(state)*max(len(c.keys), 1) + int(slot) }

// noteWrite notes a write to a map or list. State that has no key passes slot 0.
func (c *call) noteWrite(state, slot uint32) {
	place := c.place(state, slot)
	if place >= len(c.written) {
		c.written = append(c.written, make([]uint32, c.place(state+1, 0)-len(c.written))...)
	}
	c.written[place] = c.round
}

// beforeRead makes sure that the host has seen this call's writes to a map or list.
func (c *call) beforeRead(state, slot uint32) {
	if place := c.place(state, slot); place < len(c.written) && c.written[place] == c.round {
		abi.Host.Apply(c.commands)
		c.commands = c.commands[:0]
		c.round++
	}
}
