"""A self-signed certificate. Browsers offer WebGPU only to secure pages, and a LAN address is not one."""

import datetime
import os
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from pathlib import Path

import ifaddr
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from webgemm.errors import InputError

_DAY = datetime.timedelta(days=1)
_LIFETIME = 365 * _DAY
# Home routers, then offices. The third private range is most often a container bridge.
_LIKELIEST_NETWORKS = (ip_network("192.168.0.0/16"), ip_network("10.0.0.0/8"))


@dataclass(frozen=True)
class Certificate:
    path: Path
    key_path: Path
    fingerprint: str


def lan_addresses() -> list[str]:
    """This machine's IPv4 addresses, the likeliest for a phone to reach first."""
    found = (
        ip_address(ip.ip) for adapter in ifaddr.get_adapters() for ip in adapter.ips if isinstance(ip.ip, str)
    )
    reachable = [address for address in found if not (address.is_loopback or address.is_link_local)]
    reachable.sort(key=lambda address: [address not in network for network in _LIKELIEST_NETWORKS])
    return [str(address) for address in reachable]


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _still_good(path: Path, key_path: Path, names: Sequence[x509.GeneralName]) -> x509.Certificate | None:
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        key = serialization.load_pem_private_key(key_path.read_bytes(), None)
        covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (OSError, ValueError, TypeError, x509.ExtensionNotFound):
        return None
    fresh = certificate.not_valid_after_utc > datetime.datetime.now(datetime.UTC) + 7 * _DAY
    fits = set(names) <= set(covered) and key.public_key() == certificate.public_key()
    return certificate if fresh and fits else None


def _make(path: Path, key_path: Path, names: Sequence[x509.GeneralName]) -> x509.Certificate:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "webgemm")])
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _DAY)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_path.unlink(missing_ok=True)
    with open(key_path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    path.write_bytes(certificate.public_bytes(pem))
    return certificate


def ensure_certificate(folder: Path, hosts: Sequence[str]) -> Certificate:
    """Reuses the folder's certificate while it covers `hosts`, so that a phone need accept it only once."""
    names = [_alternative_name(host) for host in dict.fromkeys([*hosts, "localhost", "127.0.0.1", "::1"])]
    path, key_path = folder / "certificate.pem", folder / "key.pem"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        certificate = _still_good(path, key_path, names) or _make(path, key_path, names)
    except OSError as error:
        raise InputError(f"cannot write a certificate in {folder}: {error.strerror}") from None
    return Certificate(path, key_path, certificate.fingerprint(hashes.SHA256()).hex(":").upper())
