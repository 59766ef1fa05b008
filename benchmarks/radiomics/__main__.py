"""python -m benchmarks.radiomics DATA --pyradiomics PYTHON --pictologics PYTHON [--cores 1]"""

from benchmarks.radiomics import rows
from benchmarks.radiomics.arguments import parser
from benchmarks.radiomics.cases import FIELD_SD


def main() -> None:
    """Print the ratios, the peak memory and how well each N4 removed a known field."""
    arguments = parser(__doc__)
    arguments.add_argument("--cores", type=int, default=1, help="how many each side may use")
    table = rows(**vars(arguments.parse_args()))

    print("| Path | Peer | Peer, s a case | slicewise, s | Ratio | Peer, MB | slicewise, MB |\n" + "|---" * 7 + "|")
    for row in table:
        print(
            f"| {row['path']} | {row['peer']} | {row['peer_seconds']:.3f} | {row['our_seconds']:.3f} "
            f"| {row['peer_seconds'] / row['our_seconds']:.1f}x | {row['peer_mb']:.0f} | {row['our_mb']:.0f} |"
        )
    print(f"\nLeft in each case of a known field whose logarithm has an SD of {FIELD_SD}:")
    for name, side in (("SimpleITK", "peer"), ("slicewise", "our")):
        print(f"  {name}: {', '.join(f'{left:.4f}' for left in table[-1][f'{side}_field_left'])}")


if __name__ == "__main__":
    main()
