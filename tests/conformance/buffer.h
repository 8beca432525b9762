// A caller's buffer at an awkward address, which knows what it should hold.
#pragma once

#include <memory>

#include "tests/support/guarded.h"
#include "tests/support/samples.h"

namespace conformance {

// What is left of this rank's memory from flocc_alloc.
struct ArenaSpace {
  uint8_t *next, *end;
};

struct Block {
  size_t offset, bytes;
  oracle::Bytes pattern;  // repeats to the end of the block
};

class Buffer {
 public:
  // It lies in the arena if that is given and has room, and otherwise at or near a guard page.
  Buffer(size_t bytes, ArenaSpace *arena, oracle::Random random);

  uint8_t *data() const { return data_; }
  void write(const Block &block);
  // A call is to write that, in place of any block that was written there.
  void expect(Block block);
  void make_read_only() const;
  // Empty if every block is as expected and no other byte has changed.
  std::string fault(const oracle::Type &type, bool any_zero) const;

 private:
  std::string stray_write(const uint8_t *from, const uint8_t *to) const;

  std::unique_ptr<support::Guarded> pages_;
  uint8_t *begin_, *data_, *end_;
  std::vector<Block> blocks_;
};

}  // namespace conformance
