#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <stdexcept>

#include "tests/conformance/conformance.h"
#include "tests/conformance/session.h"

namespace conformance {
namespace {

Kind draw_kind(Session &s, int limit) { return static_cast<Kind>(s.random.below(limit)); }

// The full level has every reducing collective with the pair, the quick one a single one.
void check_reductions(Session &s, oracle::Pair pair) {
  const Kind chosen = draw_kind(s, kReductions);
  for (int kind = 0; kind < kReductions; kind++) {
    if (!s.plan.full && kind != chosen) continue;
    s.check(s.draw(Kind(kind), pair, 1 + s.draw_bytes(), s.world.get()));
  }
}

void check_operators(Session &s) {
  for (const oracle::Pair pair : oracle::pairs()) check_reductions(s, pair);
  for (const oracle::Type &type : oracle::types()) {
    for (int kind = kReductions; kind < kBarrier; kind++) {
      if (!s.plan.full && !s.random.one_in(8)) continue;
      s.check(s.draw(Kind(kind), {type, FLOCC_SUM}, 1 + s.draw_bytes(), s.world.get()));
    }
  }
  for (const oracle::Pair pair : oracle::pairs(false)) {
    if (!s.plan.full && !s.random.one_in(8)) continue;
    ArenaSpace space = s.arena();
    const Call call = s.draw(draw_kind(s, kReductions), pair, 64, s.world.get());
    Trial(call, s.world.get(), space).refuse(FLOCC_ERR_UNSUPPORTED);
  }
}

// Sizes at which an algorithm or a chunk may end: multiples of 8 within the first cache lines, then
// powers of two, as they are, as one rank's or one peer's share, and as all ranks' total.
std::set<size_t> boundaries(const Session &s) {
  std::set<size_t> sizes;
  for (size_t bytes = 0; bytes <= 128; bytes += 8) sizes.insert(bytes);
  for (size_t bytes = 256; bytes <= s.plan.max_bytes; bytes *= 2) {
    sizes.insert({bytes, bytes / s.size, bytes / std::max(s.size - 1, 1), bytes * s.size});
  }
  return sizes;
}

void check_sizes(Session &s) {
  const std::set<size_t> sizes = boundaries(s);
  for (int k = 0; k < kBarrier; k++) {
    const Kind kind = Kind(k);
    for (const size_t bytes : sizes) {
      if (bytes > s.block_limit(kind)) break;
      if (!s.plan.full && bytes > 0 && !s.random.one_in(kind == kAllreduce ? 2 : 8)) continue;
      Call call = s.draw(kind, bytes, s.world.get());
      call.units = bytes / call.unit_size();
      s.check(call);
      call.units++;
      call.seed = Random(s.random.next());
      s.check(call);
    }
    for (const Who in_place : {kNobody, kEverybody}) {
      for (const Who in_arena : {kNobody, kEverybody, kEveryOther}) {
        if (!s.plan.full && !s.random.one_in(3)) continue;
        Call call = s.draw(kind, s.block_limit(kind) * 7 / 8 + 1, s.world.get());
        call.in_place = in_place;
        call.in_arena = in_arena;
        s.check(call);
      }
    }
  }
}

void check_user(Session &s) {
  for (const UserOperator &user : s.user_operators) {
    for (int kind = 0; kind < kReductions; kind++) {
      s.check(s.draw(Kind(kind), user, s.draw_bytes(), s.world.get()));
      if (s.plan.full) s.check(s.draw(Kind(kind), user, s.plan.max_bytes / 4, s.world.get()));
    }
  }
}

void check_agreement(Session &s) {
  for (const oracle::Pair pair : oracle::pairs()) {
    if (!pair.type.is_float() || (!s.plan.full && !s.random.one_in(4))) continue;
    Call call = s.draw(kAllreduce, pair, 64 + s.draw_bytes(), s.world.get());
    call.values = oracle::Values::kAny;
    Bytes outputs[2];
    for (Bytes &output : outputs) {
      ArenaSpace space = s.arena();
      Trial trial(call, s.world.get(), space);
      trial.start();
      output = trial.output();
    }
    Bytes first = outputs[0];
    must(flocc_broadcast(first.data(), first.size(), FLOCC_U8, 0, s.world.get()));
    if (outputs[0] != first || outputs[1] != first) {
      throw std::runtime_error("rank " + std::to_string(s.rank) + ": " + call.describe() +
                               (outputs[0] != first ? ": the bits differ from rank 0's"
                                                    : ": the bits differ the second time"));
    }
    s.checked += 2;
  }
}

// Splits by random colors and keys, and checks who ends up where. A rank may get no part.
Comm draw_part(Random random, flocc_comm *comm) {
  const int rank = flocc_rank(comm), size = flocc_size(comm);
  const uint64_t colors = 1 + random.below(3);
  std::vector<std::array<int, 3>> entries;
  for (int r = 0; r < size; r++) {
    const int color = random.one_in(8) ? -1 : static_cast<int>(random.below(colors));
    entries.push_back({color, static_cast<int>(random.below(size)) - 2, r});
  }
  const std::array<int, 3> mine = entries[rank];
  flocc_comm *made = nullptr;
  must(flocc_split(comm, mine[0], mine[1], &made));
  Comm part(made);
  int members = 0, before = 0;
  for (const auto &entry : entries) {
    members += entry[0] == mine[0] ? 1 : 0;
    before += entry[0] == mine[0] && entry < mine ? 1 : 0;
  }
  if (mine[0] < 0 ? made != nullptr : flocc_size(made) != members || flocc_rank(made) != before) {
    throw std::runtime_error("rank " + std::to_string(rank) + ": split gave the wrong part");
  }
  return part;
}

Call draw_anything(Session &s, flocc_comm *comm) {
  const Kind kind = draw_kind(s, kKinds);
  // Small calls follow each other fastest, and so reuse slots hardest.
  const size_t bytes = s.random.one_in(2) ? s.random.below(128) : s.draw_bytes();
  if (kind >= kReductions || !s.random.one_in(8)) return s.draw(kind, bytes, comm);
  return s.draw(kind, s.random.pick(s.user_operators), bytes, comm);
}

void check_split(Session &s) {
  for (int round = 0; round < (s.plan.full ? 4 : 2); round++) {
    Comm part = draw_part(Random(s.random.next()), s.world.get());
    // Parts make different numbers of choices, after which all ranks must agree again.
    const Random afterwards(s.random.next());
    for (int depth = 0; part && depth < 2; depth++) {
      if (depth > 0) part = draw_part(Random(s.random.next()), part.get());
      for (int i = 0; part && i < (s.plan.full ? 30 : 10); i++) {
        s.check(draw_anything(s, part.get()), part.get());
      }
    }
    s.random = afterwards;
  }
}

// What [runtime] run_ahead applies to, and a little beyond.
Call draw_rooted(Session &s, flocc_comm *comm) {
  constexpr Kind kinds[] = {kBroadcast, kScatter, kReduce, kGather};
  const size_t bytes = s.random.below(size_t{2} << s.random.below(s.random.one_in(16) ? 16 : 12));
  return s.draw(kinds[s.random.below(std::size(kinds))], bytes, comm);
}

// Trials are prepared first and checked last, so that nothing but the delays lies between calls.
void check_random(Session &s) {
  flocc_comm *made = nullptr;
  must(flocc_split(s.world.get(), s.rank % 2, -s.rank, &made));
  const Comm half(made);
  Random own = s.random.branch(s.rank);
  for (int round = 0; round < (s.plan.full ? 60 : 10); round++) {
    ArenaSpace space = s.arena();
    std::deque<Trial> trials;
    const bool streams = round % 10 == 5;
    // Past a full log, but for 256 threads, whose process cannot allocate that many buffers.
    const uint64_t stream_length = s.size > 128 ? 120 : 200;
    for (uint64_t left = streams ? stream_length : 1 + s.random.below(16); left > 0; left--) {
      flocc_comm *comm = s.random.one_in(4) ? half.get() : s.world.get();
      trials.emplace_back(streams ? draw_rooted(s, comm) : draw_anything(s, comm), comm, space);
    }
    for (Trial &trial : trials) {
      if (own.one_in(uint64_t{4} * s.size)) usleep(own.below(own.one_in(8) ? 5000 : 200));
      trial.start();
    }
    const size_t first = own.below(trials.size());
    for (size_t i = 0; i < trials.size(); i++) trials[(first + i) % trials.size()].finish();
    s.checked += trials.size();
  }
}

void check_floats(Session &s, bool narrow_only) {
  for (const oracle::Pair pair : oracle::pairs()) {
    const bool rounds = pair.op != FLOCC_MIN && pair.op != FLOCC_MAX;
    if (!rounds || !(narrow_only ? pair.type.is_narrow() : pair.type.is_float())) continue;
    check_reductions(s, pair);
    s.check(s.draw(kAllreduce, pair, s.plan.max_bytes / 2 + 1, s.world.get()));
  }
}

void check_reproducible(Session &s) {
  Session strict(s.plan, true);
  check_floats(strict, false);
  s.checked += strict.checked;
}

void check_rounding(Session &s) {
  s.values = oracle::Values::kExactInF32;
  check_floats(s, true);
  s.values = oracle::Values::kExact;
}

void check_huge(Session &s) {
  for (const Kind kind : {kAllreduce, kBroadcast, kGather, kRing}) {
    Call call = s.draw(kind, {oracle::types()[FLOCC_U8], FLOCC_SUM}, 0, s.world.get());
    call.units = (size_t{1} << 31) + 12345;
    call.in_place = kEverybody;
    s.check(call);
  }
}

struct Scenario {
  const char *name;
  void (*check)(Session &);
  bool by_default;
};

constexpr Scenario kScenarios[] = {{"operators", check_operators, true},
                                   {"sizes", check_sizes, true},
                                   {"user", check_user, true},
                                   {"agreement", check_agreement, true},
                                   {"split", check_split, true},
                                   {"random", check_random, true},
                                   {"reproducible", check_reproducible, true},
                                   {"rounding", check_rounding, true},
                                   {"huge", check_huge, false}};

// False unless the argument is the option followed by a positive number.
bool read_option(const std::string &argument, const std::string &option, uint64_t &value) {
  if (argument.rfind(option, 0) != 0) return false;
  char *end = nullptr;
  value = std::strtoull(argument.c_str() + option.size(), &end, 10);
  return value > 0 && *end == '\0';
}

std::vector<Scenario> parse(const std::vector<std::string> &arguments, Plan &plan) {
  std::vector<Scenario> chosen;
  for (const std::string &argument : arguments) {
    const auto *named = std::find_if(std::begin(kScenarios), std::end(kScenarios),
                                     [&](const Scenario &one) { return argument == one.name; });
    if (named != std::end(kScenarios)) {
      chosen.push_back(*named);
    } else if (argument == "quick" || argument == "full") {
      plan.full = argument == "full";
    } else if (!read_option(argument, "--seed=", plan.seed) &&
               !read_option(argument, "--threads=", plan.threads) &&
               !read_option(argument, "--max-bytes=", plan.max_bytes)) {
      throw std::invalid_argument("cannot use \"" + argument + "\"\n" + kUsage);
    }
  }
  if (plan.max_bytes == 0) plan.max_bytes = plan.full ? 2 << 20 : 256 << 10;
  if (!chosen.empty()) return chosen;
  std::copy_if(std::begin(kScenarios), std::end(kScenarios), std::back_inserter(chosen),
               [](const Scenario &one) { return one.by_default; });
  return chosen;
}

}  // namespace

size_t run(const std::vector<std::string> &arguments, int rank, int size) {
  Plan plan;
  plan.rank = rank;
  plan.size = size;
  const std::vector<Scenario> scenarios = parse(arguments, plan);
  Session session(plan, false);
  for (const Scenario &scenario : scenarios) {
    // A scenario makes the same calls when it is run alone.
    session.random = Random(plan.seed).branch(std::hash<std::string>()(scenario.name));
    try {
      scenario.check(session);
    } catch (const std::runtime_error &error) {
      throw std::runtime_error(std::string(scenario.name) + ": " + error.what());
    }
  }
  must(flocc_destroy(session.world.release()));
  return session.checked;
}

}  // namespace conformance
