package wasmill

import "wasmill/internal/abi"

// Context is the record or timer that is being handled. State is reached through it, for its key.
// It must not be kept after the handler returns.
type Context struct {
	call  *call
	event *abi.Event
	// The event's place in the call, and its key's slot.
	index, slot uint32
}

// moveTo makes it the context of the call's event of this index.
func (cx *Context) moveTo(index uint32) {
	event := &cx.call.events[index]
	cx.event, cx.index, cx.slot = event, index, event.Slot
}

// Key returns the key of the record or timer.
func (cx *Context) Key() Key {
	if cx.slot == noSlot {
		return ""
	}
	return Key(textAt(&cx.call.keys, int(cx.slot)))
}

// Time returns the time of the record or timer. A record that has none fails.
func (cx *Context) Time() Timestamp {
	if Timestamp(cx.event.Time) == NoTime {
		fail("the record has no time; give its source a `time` in the manifest")
	}
	return Timestamp(cx.event.Time)
}

// Watermark returns the watermark that the record meets, which is [NoTime] at first. Inside an
// event-time timer it is the timer's time.
func (cx *Context) Watermark() Timestamp { return Timestamp(cx.event.Watermark) }

// Now returns the host's wall clock.
func (cx *Context) Now() Timestamp { return cx.call.now }

// Emit emits a record as JSON. It carries the time of the current record or event-time timer. From a
// processing-time timer it has the earliest time that is not late.
func (cx *Context) Emit(record any) { cx.EmitTo(Output{}, record) }

// EmitTo is [Context.Emit] for a side output.
func (cx *Context) EmitTo(output Output, record any) {
	out := &cx.call.output
	var buffer []byte
	var isWritten bool
	if at := asLastStruct(record); at != nil && out.columns.Heads == nil {
		buffer, isWritten = lastStruct.layout.appendObject(appendHeader(out.buffer), at, cx.Key())
	}
	if !isWritten {
		buffer = appendJSON(out.begin(), record, theOutput)
	}
	out.end(headOf(codeEmit, output.id, cx.index), buffer)
	cx.call.hasEffect = true
}

// EmitRaw emits bytes as they are.
func (cx *Context) EmitRaw(output Output, record []byte) { cx.emit(codeEmit, output, record) }

// EmitWatermark raises the main output's watermark, if the manifest gives the operator a time with
// watermark = "guest".
func (cx *Context) EmitWatermark(time Timestamp) {
	cx.emit(codeEmitWatermark, Output{}, timeOperand(time))
}

func (cx *Context) emit(code uint16, output Output, operand []byte) {
	out := &cx.call.output
	out.end(headOf(code, output.id, cx.index), append(out.begin(), operand...))
	cx.call.hasEffect = true
}

// SetTimer sets a timer for the current key. One that is already due fires before the next record.
func (cx *Context) SetTimer(timer Timer) {
	cx.pushTimer(codeSetTimer, timer)
	cx.call.noteSet(timer)
}

// CancelTimer removes a timer of the current key, if it is set.
func (cx *Context) CancelTimer(timer Timer) {
	cx.pushTimer(codeCancelTimer, timer)
	cx.call.noteCancel(cx.slot, timer)
}

func (cx *Context) pushTimer(code uint16, timer Timer) {
	if cx.call.isBatch {
		fail("`OnBatch` cannot set or cancel a timer, which might be due within the batch; use `OnRecord`")
	}
	cx.keyedSlot("a timer")
	cx.call.push(code, uint32(timer.Domain), cx.index, timeOperand(timer.Time), item{})
}

// keyedSlot returns the key's slot, which user cannot do without.
func (cx *Context) keyedSlot(user string) uint32 {
	if cx.slot == noSlot {
		failForKey(user)
	}
	return cx.slot
}

// failForKey is apart so that keyedSlot is small enough to be inlined.
//
//go:noinline
func failForKey(user string) {
	fail("%s needs a key: the operator has no `key` in the manifest, or this is a broadcast record", user)
}
