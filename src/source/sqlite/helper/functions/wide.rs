//! An integer wide enough to sum the squares of any doubles without rounding.

/// A double spans 2,098 bits and its square twice that. Summing 2^64 squares, and multiplying by their count,
/// adds 128 more. That makes 4,324 bits, which leaves room for a sign.
const LIMBS: usize = 68;

/// A signed integer in two's complement, with its least significant 64 bits first.
#[derive(Clone)]
pub struct Wide([u64; LIMBS]);

/// Whether to add or to subtract.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Plus,
    Minus,
}

impl Wide {
    pub const ZERO: Self = Self([0; LIMBS]);

    /// Adds or subtracts `a * b * 2^shift`.
    pub fn add_product(&mut self, sign: Sign, a: u64, b: u64, shift: usize) {
        let product = u128::from(a) * u128::from(b);
        let limb = shift / 64;
        // Each half of the product still fits in 128 bits once it is shifted.
        self.add_at(sign, limb, u128::from(product as u64) << (shift % 64));
        self.add_at(sign, limb + 1, (product >> 64) << (shift % 64));
    }

    pub fn absolute(&self) -> Self {
        let mut result = self.clone();
        let is_negative = self.0[LIMBS - 1] >> 63 == 1;
        if is_negative {
            result.0.iter_mut().for_each(|limb| *limb = !*limb);
            result.add_at(Sign::Plus, 0, 1);
        }
        result
    }

    /// The limbs that are not zero, each with its shift in bits. Real data has only a few.
    pub fn parts(&self) -> impl Iterator<Item = (u64, usize)> {
        self.0
            .iter()
            .enumerate()
            .filter(|(_, limb)| **limb != 0)
            .map(|(index, limb)| (*limb, index * 64))
    }

    /// Rounds a number that is not negative to `mantissa * 2^shift`. The shift is a multiple of 64.
    pub fn round(&self) -> (f64, usize) {
        let top = self
            .0
            .iter()
            .rposition(|limb| *limb != 0)
            .unwrap_or(0)
            .max(1);
        let mantissa = u128::from(self.0[top]) << 64 | u128::from(self.0[top - 1]);
        (mantissa as f64, (top - 1) * 64)
    }

    fn add_at(&mut self, sign: Sign, first_limb: usize, mut carry: u128) {
        for limb in self.0.iter_mut().skip(first_limb) {
            if carry == 0 {
                break;
            }
            let (result, overflowed) = match sign {
                Sign::Plus => limb.overflowing_add(carry as u64),
                Sign::Minus => limb.overflowing_sub(carry as u64),
            };
            *limb = result;
            carry = (carry >> 64) + u128::from(overflowed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn carries_and_borrows_cross_limbs() {
        let mut number = Wide::ZERO;
        number.add_product(Sign::Minus, u64::MAX, u64::MAX, 127);
        let parts: Vec<_> = number.absolute().parts().collect();
        assert_eq!(
            parts,
            [(0x8000_0000_0000_0000, 64), (0x7fff_ffff_ffff_ffff, 192)]
        );
        number.add_product(Sign::Plus, u64::MAX, u64::MAX, 127);
        assert_eq!(number.parts().count(), 0);
    }
}
