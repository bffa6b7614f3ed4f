"""The signs and codes that stand before or after an amount. Cells come folded to lower case."""

import pyarrow as pa
import pyarrow.compute as pc

# ISO 4217, with codes that were withdrawn lately and still fill old tables.
_CODES = (
    "aed|afn|all|amd|ang|aoa|ars|aud|awg|azn|bam|bbd|bdt|bgn|bhd|bif|bmd|bnd|bob|brl|bsd|btn|bwp|"
    "byn|byr|bzd|cad|cdf|chf|clf|clp|cnh|cny|cop|crc|cuc|cup|cve|czk|djf|dkk|dop|dzd|eek|egp|ern|"
    "etb|eur|fjd|fkp|gbp|gel|ghs|gip|gmd|gnf|gtq|gyd|hkd|hnl|hrk|htg|huf|idr|ils|inr|iqd|irr|isk|"
    "jmd|jod|jpy|kes|kgs|khr|kmf|kpw|krw|kwd|kyd|kzt|lak|lbp|lkr|lrd|lsl|ltl|lvl|lyd|mad|mdl|mga|"
    "mkd|mmk|mnt|mop|mro|mru|mur|mvr|mwk|mxn|myr|mzn|nad|ngn|nio|nok|npr|nzd|omr|pab|pen|pgk|php|"
    "pkr|pln|pyg|qar|ron|rsd|rub|rwf|sar|sbd|scr|sdg|sek|sgd|shp|sle|sll|sos|srd|ssp|std|stn|svc|"
    "syp|szl|thb|tjs|tmt|tnd|top|try|ttd|twd|tzs|uah|ugx|usd|uyu|uzs|ved|vef|ves|vnd|vuv|wst|xaf|"
    "xcd|xcg|xdr|xof|xpf|yer|zar|zmw|zwg|zwl|rmb|btc"
)
_WORDS = (
    r"zł|kč|kr|lei|tl|rs|rp|sfr|fr|ksh|ush|tsh|f?cfa|euros?|đ|руб|р|грн|лв|дин|ден|円|元|원|บาท|"
    r"s/|د\.إ|ر\.س|ج\.م|ريال"
)
# These also begin or end codes, such as R12, so they count only before a space or with cents.
_LETTERS = "r|rm|q|bs|gs|tk"
_SPACE = "[ \u00a0\u202f]"
_SIGN = rf"(?:[a-z]{{1,3}}|(?:{_CODES}) )?\p{{Sc}}"
_NAME = rf"(?:{_CODES}|{_WORDS})\.?"
_FIGURE = r"[(+-]?(?:[1-9]|0?[.,]\d|0$).*"  # with a leading zero, CAD0012 is a code

# Each has three groups: what stands before the currency, the currency, and what follows it.
_PLACES = (
    rf"^(?P<start>[(+-]?){_SPACE}?(?P<currency>{_SIGN}){_SPACE}*(?P<end>[(+-]?[\d.,].*)$",
    rf"^(?P<start>[(+-]?)(?P<currency>{_NAME}){_SPACE}*(?P<end>{_FIGURE})$",
    rf"^(?P<start>[(+-]?)(?P<currency>(?:{_NAME}|{_LETTERS})\.?){_SPACE}+(?P<end>[(+-]?\d.*)$",
    rf"^(?P<start>[(+-]?)(?P<currency>{_LETTERS})(?P<end>\d[\d ,.]*[.,]\d\d\)?)$",
    rf"^(?P<start>.*\d[.)-]?){_SPACE}*(?P<currency>{_SIGN}|{_NAME}|ft){_SPACE}?(?P<end>[)-]?)$",
)
HAS_CURRENCY = (
    rf"\p{{Sc}}|^[(+-]?(?:{_NAME}|{_LETTERS})\.?{_SPACE}*[(+.,-]?\d"
    rf"|\d[.)-]?{_SPACE}*(?:{_NAME}|ft){_SPACE}?[)-]?$"
)
_STANDS_FOR = {
    "$": "usd cad aud nzd sgd hkd twd mxn ars clp cop uyu",
    "us$": "usd",
    "r$": "brl",
    "€": "eur",
    "£": "gbp egp",
    "¥": "jpy cny",
    "円": "jpy",
    "元": "cny twd",
    "₩": "krw",
    "원": "krw",
    "₹": "inr",
    "rs": "inr pkr lkr npr",
    "₽": "rub",
    "₺": "try",
    "zł": "pln",
    "kč": "czk",
    "kr": "sek nok dkk isk",
    "fr": "chf",
}


def split_currency(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The cells without their currency, and the currency of each, or null.

    Of `$12 CAD` it is the code, which says more than the sign.
    """
    currencies = pa.nulls(len(cells), cells.type)
    nothing = pa.scalar("", cells.type)
    for place in _PLACES:
        if pc.any(pc.match_substring_regex(cells, place)).as_py():
            start, currency, end = pc.extract_regex(cells, place).flatten()
            cells = pc.coalesce(pc.binary_join_element_wise(start, end, nothing), cells)
            currencies = pc.coalesce(pc.utf8_rtrim(currency, "."), currencies)
    return cells, currencies


def may_be_same_currency(first: str, second: str) -> bool:
    def codes(currency: str) -> set[str]:
        return set(_STANDS_FOR.get(currency, currency).split())

    return bool(codes(first) & codes(second))
