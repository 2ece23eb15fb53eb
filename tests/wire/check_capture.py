# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Has tshark and Scapy, which share no code with ndverbs, judge what 192.0.2.1 sent."""

import collections
import subprocess
import sys

from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

SAMPLES_OF_EACH_OPCODE = 25
SENDER = bytes.fromhex("525400000001")
IPV4_ROCE = (b"\x08\x00", 17, (4791).to_bytes(2, "big"))


def tshark_faults(path):
    """The payload of a test program is not one of the protocols that tshark would guess at."""
    guesses = ("rpcordma", "smb_direct", "nvme-rdma", "iser", "smc", "lnet", "infiniband_sdp",
               "fcoib")
    lines = subprocess.check_output(
        ["tshark", "-n", "-r", path,
         *(word for name in guesses for word in ("--disable-protocol", name)),
         "--disable-heuristic", "eth_over_ib", "--disable-heuristic", "mellanox_eoib",
         "-Y", f"eth.src == {SENDER.hex(':')} && udp.dstport == 4791 && !icmp && !icmpv6",
         "-T", "fields", "-e", "frame.number", "-e", "infiniband.bth.opcode",
         "-e", "_ws.malformed"],
        text=True, stderr=subprocess.DEVNULL).splitlines()
    print(f"tshark: {len(lines)} packets")
    fields = [line.split("\t") for line in lines]
    return [f"frame {number}" for number, opcode, malformed in fields
            if malformed or not opcode] if lines else ["no packets"]


def scapy_faults(path):
    """Scapy computes the CRC for IPv4 only. rxe checks that of IPv6."""
    seen = collections.Counter()
    faults = []
    for data, _ in RawPcapReader(path):
        if data[6:12] != SENDER or (data[12:14], data[23], data[36:38]) != IPV4_ROCE:
            continue
        # The second part tells the first packet of a batch, whose id is 0, from the others.
        kind = data[42], data[18:20] == bytes(2)
        seen[kind] += 1
        if seen[kind] <= SAMPLES_OF_EACH_OPCODE:
            packet = Ether(data)
            packet[BTH].icrc = None
            if bytes(packet)[-4:] != data[-4:]:
                faults.append(data.hex())
    print(f"Scapy: {sum(min(count, SAMPLES_OF_EACH_OPCODE) for count in seen.values())} packets, "
          f"with {len({opcode for opcode, _ in seen})} opcodes")
    return faults if seen else ["no packets"]


def main():
    failed = 0
    for check in (tshark_faults, scapy_faults):
        if faults := check(sys.argv[1]):
            print(f"FAILED  {check.__name__}: {len(faults)}, such as {faults[:3]}")
            failed += 1
    print(f"{2 - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
