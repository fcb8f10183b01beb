package py

import (
	"crypto/sha512"
	"math/big"
	"math/bits"
)

const twisterWords = 624

// Random gives the numbers of Python's random.Random, which is the Mersenne Twister MT19937.
type Random struct {
	state [twisterWords]uint32
	next  int
}

// NewRandom is Random(seed) for a string or an integer.
func (m *Meter) NewRandom(seed Value) *Random {
	var number big.Int
	if text, ok := Plain(seed).(string); ok {
		digest := sha512.Sum512([]byte(text))
		number.SetBytes(append([]byte(text), digest[:]...))
	} else if n, ok := Int(seed); ok {
		number.SetInt64(n)
	} else {
		panic(Expected("a string or an integer as the seed", seed))
	}
	magnitude := number.Bytes()
	key := make([]uint32, max(1, (len(magnitude)+3)/4))
	for i := range magnitude {
		key[i/4] |= uint32(magnitude[len(magnitude)-1-i]) << (8 * (i % 4))
	}
	m.Spend((twisterWords + len(key)) / 16)
	r := &Random{}
	r.seed(key)
	return r
}

func (r *Random) seed(key []uint32) {
	s := &r.state
	spread := func(i int) uint32 { return s[i-1] ^ s[i-1]>>30 }
	s[0] = 19650218
	for i := 1; i < twisterWords; i++ {
		s[i] = 1812433253*spread(i) + uint32(i)
	}
	i := 1
	advance := func() {
		if i++; i == twisterWords {
			s[0], i = s[twisterWords-1], 1
		}
	}
	for round := range max(twisterWords, len(key)) {
		j := round % len(key)
		s[i] = (s[i] ^ spread(i)*1664525) + key[j] + uint32(j)
		advance()
	}
	for range twisterWords - 1 {
		s[i] = (s[i] ^ spread(i)*1566083941) - uint32(i)
		advance()
	}
	s[0] = 1 << 31
}

// word renews one word of the state, and tempers it.
func (r *Random) word() uint32 {
	s, i := &r.state, r.next
	r.next = (i + 1) % twisterWords
	joined := s[i]&(1<<31) | s[r.next]&^(1<<31)
	s[i] = s[(i+397)%twisterWords] ^ joined>>1 ^ (joined&1)*0x9908b0df
	y := s[i] ^ s[i]>>11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

func (r *Random) bits(n int) uint64 {
	if n <= 32 {
		return uint64(r.word() >> (32 - n))
	}
	low := uint64(r.word())
	return low | r.bits(n-32)<<32
}

// Below returns a number from 0 to n-1. n must not be 0.
func (r *Random) Below(n uint64) uint64 {
	for {
		if drawn := r.bits(bits.Len64(n)); drawn < n {
			return drawn
		}
	}
}
