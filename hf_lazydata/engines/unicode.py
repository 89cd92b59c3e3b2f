"""Code points on which gigatoken, which knows a newer Unicode, differs from the reference.

A sweep over every code point in the tests keeps these lists true.
"""

import numpy as np

from hf_lazydata.base.ragged import Array, Ragged

# Letters and digits that the reference's splitting pattern does not know yet.
NEW_LETTERS = """
    88F C5C CDC A7CE-A7CF A7D2 A7D4 A7F1 10940-10959 10EC5-10EC7 11DB0-11DDB 11DE0-11DE9 16EA0-16EB8 16EBB-16ED3
    16FF2-16FF6 187F8-187FF 18D09-18D1E 18D80-18DF2 1E6C0-1E6DE 1E6E0-1E6E2 1E6E4-1E6E5 1E6E7-1E6ED 1E6F0-1E6F4
    1E6FE-1E6FF 2B73A-2B73F 2CEA2-2CEAD 323B0-33479
"""

# What only patterns with further classes notice: marks, a letter that is no longer lower case, and symbols.
NEW_MARKS = " 1ACF-1ADD 1AE0-1AEB 10EFA-10EFB 11B60-11B67 1E6E3 1E6E6 1E6EE-1E6EF 1E6F5 "
NEW_CASE = " 295 "
NEW_SYMBOLS = """
    20C1 2B96 FBC3-FBD2 FD90-FD91 FDC8-FDCE 10ED0-10ED8 1CCFA-1CCFC 1CEBA-1CED0 1CEE0-1CEF0 1F6D8 1F777-1F77A
    1F8D0-1F8D8 1FA54-1FA57 1FA8A 1FA8E 1FAC8 1FACD 1FAEA 1FAEF 1FBFA
"""

# Combining marks, and parts of compositions, that the reference's NFC does not know yet.
NEW_IN_NFC = """
    7FD 897-89F 8CA-8D3 9FE C3C D3B-D3C EBA 1715 1ABF-1ADD 1AE0-1AEB 1DF6-1DFA A82C 10D24-10D27 10D69-10D6D
    10EAB-10EAC 10EFA-10EFB 10EFD-10EFF 10F46-10F50 10F82-10F85 11070 1133B 113CE-113D0 1145E 11839-1183A
    1193D-1193E 11943 119E0 11A34 11A47 11A99 11D42 11D44-11D45 11D97 11F41-11F42 1612F 16FF0-16FF1 1E08F
    1E130-1E136 1E2AE 1E2EC-1E2EF 1E4EC-1E4EF 1E5EE-1E5EF 1E6E3 1E6E6 1E6EE-1E6EF 1E6F5 105D2 105DA 113B8 113BB
    113C2 113C5 113C7-113C9 11930 1611E-16129 16D67-16D68
"""

# All numbers beyond ASCII, each of which the Digits pre-tokenizer isolates.
OTHER_NUMBERS = """
    B2-B3 B9 BC-BE 660-669 6F0-6F9 7C0-7C9 966-96F 9E6-9EF 9F4-9F9 A66-A6F AE6-AEF B66-B6F B72-B77 BE6-BF2 C66-C6F
    C78-C7E CE6-CEF D58-D5E D66-D78 DE6-DEF E50-E59 ED0-ED9 F20-F33 1040-1049 1090-1099 1369-137C 16EE-16F0 17E0-17E9
    17F0-17F9 1810-1819 1946-194F 19D0-19DA 1A80-1A89 1A90-1A99 1B50-1B59 1BB0-1BB9 1C40-1C49 1C50-1C59 2070 2074-2079
    2080-2089 2150-2182 2185-2189 2460-249B 24EA-24FF 2776-2793 2CFD 3007 3021-3029 3038-303A 3192-3195 3220-3229
    3248-324F 3251-325F 3280-3289 32B1-32BF A620-A629 A6E6-A6EF A830-A835 A8D0-A8D9 A900-A909 A9D0-A9D9 A9F0-A9F9
    AA50-AA59 ABF0-ABF9 FF10-FF19 10107-10133 10140-10178 1018A-1018B 102E1-102FB 10320-10323 10341 1034A 103D1-103D5
    104A0-104A9 10858-1085F 10879-1087F 108A7-108AF 108FB-108FF 10916-1091B 109BC-109BD 109C0-109CF 109D2-109FF
    10A40-10A48 10A7D-10A7E 10A9D-10A9F 10AEB-10AEF 10B58-10B5F 10B78-10B7F 10BA9-10BAF 10CFA-10CFF 10D30-10D39
    10D40-10D49 10E60-10E7E 10F1D-10F26 10F51-10F54 10FC5-10FCB 11052-1106F 110F0-110F9 11136-1113F 111D0-111D9
    111E1-111F4 112F0-112F9 11450-11459 114D0-114D9 11650-11659 116C0-116C9 116D0-116E3 11730-1173B 118E0-118F2
    11950-11959 11BF0-11BF9 11C50-11C6C 11D50-11D59 11DA0-11DA9 11DE0-11DE9 11F50-11F59 11FC0-11FD4 12400-1246F
    12475-1247F 12550-12686 16130-16139 16A60-16A69 16AC0-16AC9 16B50-16B59 16B5B-16B61 16D70-16D79 16E80-16E96
    16FF4-16FF6 1CCF0-1CCF9 1D2C0-1D2D3 1D2E0-1D2F3 1D360-1D378 1D7CE-1D7FF 1E140-1E149 1E2F0-1E2F9 1E4F0-1E4F9
    1E5F1-1E5FA 1E8C7-1E8CF 1E950-1E959 1EC71-1ECAB 1ECAD-1ECAF 1ECB1-1ECB4 1ED01-1ED2D 1ED2F-1ED3D 1F100-1F10C
    1FBF0-1FBF9
"""

STRETCH = 1 << 11
STRETCHES_AT_ONCE = 128  # few enough for the comparisons to run in the processor's cache


class CodePoints:
    """A set of code points from U+0080 on, to be found in UTF-8 without decoding all of it."""

    def __init__(self, ranges: str) -> None:
        self._members = np.zeros(0x110000, bool)
        for first, _, last in (item.partition("-") for item in ranges.split()):
            self._members[int(first, 16) : int(last or first, 16) + 1] = True
        # Whether a member starts with two given bytes: few characters of real text get past this.
        encoded = [chr(point).encode() for point in np.flatnonzero(self._members)]
        self._starts = np.zeros((256, 256), bool)
        self._starts[[data[0] for data in encoded], [data[1] for data in encoded]] = True
        self._leads = np.flatnonzero(self._starts.any(axis=1)).astype(np.uint8)

    def _find_leads(self, data: Array) -> Array:
        is_lead = np.zeros(data.shape, bool)
        for lead in self._leads:
            is_lead |= data == lead
        return np.flatnonzero(is_lead)

    def rows_with_any(self, texts: Ragged) -> Array:
        data = texts.values
        # Most text has few stretches with a byte high enough to start a member, and only those are searched.
        whole = len(data) - len(data) % STRETCH
        stretches = data[:whole].reshape(-1, STRETCH)
        high = np.flatnonzero(stretches.max(axis=1) >= self._leads.min(initial=0xFF))
        found = []
        for start in range(0, len(high), STRETCHES_AT_ONCE):
            some = high[start : start + STRETCHES_AT_ONCE]
            stretch, inside = np.divmod(self._find_leads(stretches[some]), STRETCH)
            found.append(some[stretch] * STRETCH + inside)
        at = np.concatenate([*found, whole + self._find_leads(data[whole:])])
        at = at[self._starts[data[at], data[at + 1]]]
        first = data[at].astype(np.int32)
        length = 2 + (first >= 0xE0) + (first >= 0xF0)
        points = first & (0x7F >> length)
        for index in (1, 2, 3):
            points = np.where(index < length, points << 6 | data.take(at + index, mode="clip") & 0x3F, points)
        return texts.rows_at(at[self._members[points]])
