// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/membership.hpp"

#include <fstream>
#include <future>
#include <list>
#include <set>

#include "fabric/socket.hpp"
#include "tests/fabric/fixture.hpp"

namespace ndv::test {
namespace {

using fabric::Membership;

constexpr std::array<uint8_t, 16> kGroup{0xff, 0x0e, 1};
constexpr std::array<uint8_t, 16> kOtherGroup{0xff, 0x0e, 2};

struct PrivateFabric : TemporaryFolder {
  // Has `peer` join the fabric and kGroup for the rest of its life, and claim some blocks.
  auto settle_in(Peer& peer) const {
    std::array<char, 64> name{};
    path().copy(name.data(), name.size() - 1);
    return peer.run([name] {
      static Membership membership{fabric::Directory(name.data())};
      membership.join(kGroup);
      std::array<uint32_t, 64> blocks{};
      std::ranges::generate(blocks, [] { return membership.claim_block(); });
      return blocks;
    });
  }

  fabric::Directory directory{path()};
};

}  // namespace

TEST_CASE_METHOD(PrivateFabric, "processes that claim at once get different blocks") {
  std::array<Peer, 8> peers;
  std::vector<std::future<std::array<uint32_t, 64>>> claims;
  claims.reserve(peers.size());
  for (Peer& peer : peers) {
    claims.push_back(std::async(std::launch::async, [&] { return settle_in(peer); }));
  }
  const Membership observer(directory);
  std::set<uint32_t> blocks;
  std::set<std::pair<const void*, uint64_t>> owners;
  for (auto& claim : claims) {
    for (const uint32_t block : claim.get()) {
      blocks.insert(block);
      owners.emplace(&claim, observer.other_owner(block).value_or(fabric::Member{}).id);
    }
  }
  CHECK(blocks.size() == peers.size() * 64);
  CHECK(owners.size() == peers.size());
  CHECK(observer.indices_in(kGroup).count() == peers.size());
}

TEST_CASE_METHOD(PrivateFabric, "killed members leave no claim, and the next removes their files") {
  uint32_t block = 0;
  std::array<Peer, 3> peers;
  for (Peer& peer : peers) {
    block = settle_in(peer).back();
  }
  std::ranges::for_each(peers, &Peer::kill);
  {
    Membership next(directory);
    CHECK(next.self().index == 0);
    CHECK(!next.other_owner(block));
    CHECK(next.indices_in(kGroup).none());
    CHECK(next.claim_block() == block + 1);
    CHECK(count_entries(path()) == 2);
  }
  CHECK(count_entries(path()) == 1);
}

TEST_CASE_METHOD(PrivateFabric, "claims pass over the special blocks and those that are held") {
  Membership one(directory);
  Membership other(directory);
  CHECK(one.claim_block() == 1);
  CHECK(other.claim_block() == 2);
  fabric::MembersFile(directory).write(0, fabric::kBlocks - 3);
  CHECK(one.claim_block() == fabric::kBlocks - 2);
  CHECK(one.claim_block() == 3);
  CHECK((one.owns(3) && !one.owns(2)));
}

TEST_CASE_METHOD(PrivateFabric, "whatever a former run left in the fabric does no harm") {
  std::ofstream(path() + "/members") << std::string(100'000, '\xff');
  std::ofstream(path() + "/socket-0").put('x');
  Membership one(directory);
  const Membership other(directory);
  CHECK(other.other_owner(one.claim_block()).value_or(fabric::Member{}).id == one.self().id);
  CHECK(!other.other_owner(100));
}

TEST_CASE_METHOD(TemporaryFolder, "members connect below a path too long for a socket address") {
  const fabric::Directory directory(path() + "/" + std::string(200, 'x'));
  const Membership one(directory);
  const Membership other(directory);
  const fabric::Descriptor call = one.connect(other.self());
  CHECK(fabric::accept_from(other.listener()));
}

TEST_CASE_METHOD(PrivateFabric, "a group lists the other members that are in it now") {
  std::array members{Membership(directory), Membership(directory), Membership(directory)};
  for (Membership& member : members) {
    member.join(kGroup);
  }
  members[1].leave(kGroup);
  members[1].join(kOtherGroup);
  const auto found = members[0].indices_in(kGroup);
  CHECK((found.count() == 1 && found[2]));
  CHECK(members[0].member_at(2).id == members[2].self().id);
}

TEST_CASE_METHOD(PrivateFabric, "claims are all found, in whatever order they were made") {
  const int64_t first = fabric::place::of_group(kGroup);
  const int64_t stride = GENERATE(1, 16);
  std::list<fabric::MembersFile> holders;
  std::bitset<fabric::kMaxMembers> made;
  for (const uint32_t index : {7U, fabric::kMaxMembers - 1, 0U, 900U, 8U, 6U, 64U}) {
    REQUIRE(holders.emplace_back(directory).claim(first + index * stride));
    made[index] = true;
  }
  REQUIRE(holders.front().claim(first - 1));
  REQUIRE(holders.front().claim(first + fabric::kMaxMembers * stride));
  CHECK((fabric::MembersFile(directory).claims_from(first, stride) == made));
}

}  // namespace ndv::test
