#include "tests/conformance/buffer.h"

#include <algorithm>
#include <cstring>

namespace conformance {
namespace {

constexpr size_t kMargin = 64;
constexpr uint8_t kUntouched = 0xa5;

// Doubles what is already there, so that a short pattern takes few copies.
void repeat(const Block &block, uint8_t *to) {
  if (block.bytes == 0) return;
  size_t done = std::min(block.pattern.size(), block.bytes);
  std::memcpy(to, block.pattern.data(), done);
  for (; done < block.bytes; done *= 2) {
    std::memcpy(to + done, to, std::min(done, block.bytes - done));
  }
}

std::string compare(const Block &block, const uint8_t *got, const oracle::Type &type,
                    bool any_zero) {
  const size_t period = block.pattern.size();
  // Once the first period is right, it is enough that the rest repeats it.
  const bool repeats =
      block.bytes <= period || std::memcmp(got, got + period, block.bytes - period) == 0;
  for (size_t at = 0; at < block.bytes && (at == 0 || !repeats); at += period) {
    std::string text =
        difference(type, got + at, block.pattern.data(), std::min(period, block.bytes - at),
                   any_zero, (block.offset + at) / type.size);
    if (!text.empty()) return text;
  }
  return "";
}

}  // namespace

Buffer::Buffer(size_t bytes, ArenaSpace *arena, oracle::Random random) {
  const size_t gap = random.one_in(2) ? 0 : random.below(kMargin);
  const size_t room = (bytes / kMargin + 4) * kMargin;
  if (arena != nullptr && room <= static_cast<size_t>(arena->end - arena->next)) {
    begin_ = arena->next;
    data_ = begin_ + kMargin + gap;
    end_ = arena->next += room;
  } else {
    pages_ = std::make_unique<support::Guarded>(room);
    data_ = random.one_in(3) ? pages_->begin() + gap : pages_->end() - gap - bytes;
    begin_ = data_ - std::min<size_t>(kMargin, data_ - pages_->begin());
    end_ = data_ + bytes + std::min<size_t>(kMargin, pages_->end() - (data_ + bytes));
  }
  std::memset(begin_, kUntouched, end_ - begin_);
}

void Buffer::write(const Block &block) {
  repeat(block, data_ + block.offset);
  expect(block);
}

void Buffer::expect(Block block) {
  if (block.bytes == 0) return;
  const auto place = std::partition_point(blocks_.begin(), blocks_.end(), [&](const Block &other) {
    return other.offset < block.offset;
  });
  if (place != blocks_.end() && place->offset == block.offset) {
    *place = std::move(block);
  } else {
    blocks_.insert(place, std::move(block));
  }
}

void Buffer::make_read_only() const {
  if (pages_) pages_->protect(PROT_READ);
}

std::string Buffer::stray_write(const uint8_t *from, const uint8_t *to) const {
  const uint8_t *found = std::find_if(from, to, [](uint8_t byte) { return byte != kUntouched; });
  if (found == to) return "";
  return "byte " + std::to_string(found - data_) + ", which is in no block, was written";
}

std::string Buffer::fault(const oracle::Type &type, bool any_zero) const {
  const uint8_t *checked = begin_;
  for (const Block &block : blocks_) {
    const uint8_t *start = data_ + block.offset;
    std::string text = stray_write(checked, start);
    if (text.empty()) text = compare(block, start, type, any_zero);
    if (!text.empty()) return text;
    checked = start + block.bytes;
  }
  return stray_write(checked, end_);
}

}  // namespace conformance
