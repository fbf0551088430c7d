//! The macro that declares keys. A new key is one declaration, and one row in `docs/configuration.md`.
//!
//! ```text
//! keys! {
//!     #[derive(Clone, Debug)]
//!     pub struct Example {
//!         /// The key `keep`, with its type, its default and its reader.
//!         pub keep: usize = 4 => read::number(1..=1000),
//!         /// A key whose name is not the field's.
//!         pub folder as "temp_dir": Option<PathBuf> = None => read::path,
//!         /// The keys of another such struct, which stand in the same section.
//!         pub limits: Limits = Limits::default() => flatten,
//!         /// A field without a reader is no key.
//!         pub trusted: bool = true,
//!     }
//! }
//! ```
//!
//! A reader is any `fn(&mut Section, key, ARGUMENTS) -> Result<Option<T>>`, where `None` means that the key is absent.
//! The usual ones are in [`read`](super::read).

/// Makes the struct, its `Default`, and its method `read_keys`.
macro_rules! keys {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$doc:meta])*
            pub $field:ident $(as $key:literal)?: $type:ty = $default:expr
                $(=> $($reader:ident)::+ $(($($argument:expr),+))?)?,
        )+}
    ) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$doc])* pub $field: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        impl $name {
            /// Reads the keys in the order of their declarations. An absent key leaves its field as it is.
            pub(in crate::config) fn read_keys(
                &mut self,
                section: &mut $crate::config::section::Section<'_>,
            ) -> $crate::error::Result<()> {
                $(keys!(
                    @read self.$field, section, keys!(@name $field $($key)?)
                    $(=> $($reader)::+ $(($($argument),+))?)?
                );)+
                Ok(())
            }
        }
    };

    (@name $field:ident) => { stringify!($field) };
    (@name $field:ident $key:literal) => { $key };

    (@read $field:expr, $section:ident, $key:expr) => {};
    (@read $field:expr, $section:ident, $key:expr => flatten) => {
        $field.read_keys($section)?
    };
    (@read $field:expr, $section:ident, $key:expr => $($reader:ident)::+ $(($($argument:expr),+))?) => {
        if let Some(value) = $($reader)::+($section, $key $($(, $argument)+)?)? {
            // `into` wraps the value for a field that is an `Option`.
            $field = value.into();
            $section.mark_given($key);
        }
    };
}

pub(super) use keys;
