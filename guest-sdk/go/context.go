package wasmill

// Context is the record or timer that is being handled. State is reached through it, for its key.
// It must not be kept after the handler returns.
type Context struct {
	call            *call
	time, watermark Timestamp
	index, slot     uint32
	kind            uint16
}

// Key returns the key of the record or timer.
func (cx *Context) Key() Key {
	if cx.slot == noSlot {
		return ""
	}
	return cx.call.keys[cx.slot]
}

// Time returns the time of the record or timer. A record that has none fails.
func (cx *Context) Time() Timestamp {
	if cx.time == NoTime {
		fail("the record has no time; give its source a `time` in the manifest")
	}
	return cx.time
}

// Watermark returns the watermark that the record meets, which is [NoTime] at first. Inside an
// event-time timer it is the timer's time.
func (cx *Context) Watermark() Timestamp { return cx.watermark }

// Now returns the host's wall clock.
func (cx *Context) Now() Timestamp { return cx.call.now }

// Emit emits a record as JSON. It carries the time of the current record or event-time timer. From a
// processing-time timer it has the earliest time that is not late.
func (cx *Context) Emit(record any) { cx.EmitTo(Output{}, record) }

// EmitTo is [Context.Emit] for a side output.
func (cx *Context) EmitTo(output Output, record any) {
	cx.EmitRaw(output, encode(cx.call, record, "the output"))
}

// EmitRaw emits bytes as they are.
func (cx *Context) EmitRaw(output Output, record []byte) {
	cx.call.push(codeEmit, output.id, cx.index, record, nil)
}

// EmitWatermark raises the main output's watermark, if the manifest gives the operator a time with
// watermark = "guest".
func (cx *Context) EmitWatermark(time Timestamp) { cx.pushTime(codeEmitWatermark, 0, time) }

// SetTimer sets a timer for the current key. One that is already due fires before the next record.
func (cx *Context) SetTimer(timer Timer) {
	cx.keyedSlot("a timer")
	cx.pushTime(codeSetTimer, timer.Domain, timer.Time)
	cx.call.noteSet(timer)
}

// CancelTimer removes a timer of the current key, if it is set.
func (cx *Context) CancelTimer(timer Timer) {
	cx.call.noteCancel(cx.keyedSlot("a timer"), timer)
	cx.pushTime(codeCancelTimer, timer.Domain, timer.Time)
}

func (cx *Context) pushTime(code uint16, domain Domain, time Timestamp) {
	var bytes [8]byte
	little.PutUint64(bytes[:], uint64(time))
	cx.call.push(code, uint32(domain), cx.index, bytes[:], nil)
}

// keyedSlot returns the key's slot, which user cannot do without.
func (cx *Context) keyedSlot(user string) uint32 {
	if cx.slot == noSlot {
		fail("%s needs a key: the operator has no `key` in the manifest, or this is a broadcast record", user)
	}
	return cx.slot
}
