from pathlib import Path

from tests.sdk_double import SdkDouble


def same_sdk(folder: Path) -> SdkDouble:
    """The test double with the identity that the stored entries name, whatever its files are today."""
    sdk = SdkDouble(folder, "3.2.0")
    sdk.record.write_text("the SDK of the stored entries\n")
    return sdk
