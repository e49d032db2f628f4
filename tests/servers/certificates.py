"""Throwaway certificate authorities, for servers and clients that use TLS."""

import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Certificate:
    """For the host `name`, as the PEM files `cert` and `key`. Without an `issuer`, it is an authority's."""

    def __init__(self, folder: Path, name: str, issuer: "Certificate | None" = None) -> None:
        self.cert, self.key = folder / f"{name}.pem", folder / f"{name}-key.pem"
        self._secret = ec.generate_private_key(ec.SECP256R1())
        self._subject = x509.Name.from_rfc4514_string(f"CN={name}")
        signer, now, day = issuer or self, datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        signed = (
            x509.CertificateBuilder()
            .subject_name(self._subject)
            .issuer_name(signer._subject)
            .public_key(self._secret.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - day)
            .not_valid_after(now + day)
            .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
            .sign(signer._secret, hashes.SHA256())
        )
        self.cert.write_bytes(signed.public_bytes(Encoding.PEM))
        self.key.write_bytes(self._secret.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
