package wasmill

import (
	"encoding/binary"
	"unsafe"

	"wasmill/internal/abi"
)

// The codes of the commands in operator.wit.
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
	_
	codeFail
)

// header starts a command in a buffer. It is written as it lies in memory, which in Wasm is little-endian.
type header struct {
	abi.Head
	// The lengths of the two operands.
	a, b uint32
}

const headerBytes = int(unsafe.Sizeof(header{}))

func headerAt(buffer []byte, start int) *header {
	return (*header)(unsafe.Pointer((*[headerBytes]byte)(buffer[start:])))
}

func headOf(code uint16, target, event uint32) abi.Head {
	return abi.Head{Code: code, Target: uint16(target), Event: event}
}

// appendHeader appends room for a header. Unlike a slice of zeros, these take no call to append.
func appendHeader(buffer []byte) []byte {
	return append(buffer, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
}

func timeOperand(time Timestamp) []byte {
	return binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(time))
}

// push adds a command that is not output. Its operands are those of bytes and value that it has, in that order.
func (c *call) push(code uint16, target, event uint32, bytes []byte, value item) {
	start, out := len(c.commands), appendHeader(c.commands)
	if len(bytes) > 0 {
		out = append(out, bytes...)
	}
	out = value.appendJSON(out)
	a, b := len(bytes), len(out)-start-headerBytes-len(bytes)
	if a == 0 {
		a, b = b, 0
	}
	*headerAt(out, start) = header{headOf(code, target, event), uint32(a), uint32(b)}
	c.commands, c.hasEffect = out, true
}

// apply lets the host see the commands so far, which ends a round.
func (c *call) apply() {
	abi.Host.Apply(c.commands)
	c.commands = c.commands[:0]
	c.round++
}
