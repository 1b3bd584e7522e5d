//! Defines small typed ids, and the tables that they index.

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use foldhash::HashMap;

/// The typed position of a row in a [`Table`]. The reader's limits keep every table below 2^32
/// rows.
pub trait Id: Copy {
    fn at(position: usize) -> Self;
    fn position(self) -> usize;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(std::num::NonZeroU32);

        impl Id for $name {
            // The position is stored plus one, so that an optional id takes no more room.
            #[inline]
            fn at(position: usize) -> Self {
                $name(std::num::NonZeroU32::MIN.saturating_add(position as u32))
            }

            #[inline]
            fn position(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

ids! {
    /// The id of an event. Ids rise in the order of the history, which is the order in real time.
    EventId,
    /// The id of a client's call. Ids rise in the order of invocation.
    CallId,
    /// The id of a key, which names a partition.
    KeyId,
    /// The id of one distinct value of one key.
    ItemId,
    /// The id of a slot: an offset of one key at which clients saw a value.
    SlotId,
    /// The id of a client process.
    ProcessId,
    /// The id of an interned text: a node's name, a function's name or an error.
    TextId,
}

/// A vector indexed by one kind of id.
#[derive(Debug)]
pub struct Table<I, T>(Vec<T>, PhantomData<I>);

impl<I, T> Default for Table<I, T> {
    fn default() -> Self {
        Table(Vec::new(), PhantomData)
    }
}

impl<I: Id, T> Table<I, T> {
    pub fn push(&mut self, row: T) -> I {
        self.0.push(row);
        I::at(self.0.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn rows(&self) -> &[T] {
        &self.0
    }

    pub fn rows_mut(&mut self) -> &mut [T] {
        &mut self.0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.0.iter().enumerate().map(|(position, row)| (I::at(position), row))
    }

    /// A table with a default row for each row of this one.
    pub fn parallel<U: Default>(&self) -> Table<I, U> {
        Table(self.0.iter().map(|_| U::default()).collect(), PhantomData)
    }
}

impl<I: Id, T> Index<I> for Table<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.position()]
    }
}

impl<I: Id, T> IndexMut<I> for Table<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.position()]
    }
}

/// A table that holds each distinct row once, and finds a row's id by its content.
#[derive(Debug)]
pub struct Interner<I, T> {
    pub table: Table<I, T>,
    ids: HashMap<T, I>,
}

impl<I, T> Default for Interner<I, T> {
    fn default() -> Self {
        Interner { table: Table::default(), ids: HashMap::default() }
    }
}

impl<I: Id, T: Clone + Eq + Hash> Interner<I, T> {
    pub fn find<Q>(&self, row: &Q) -> Option<I>
    where
        T: Borrow<Q>,
        Q: Eq + Hash + ?Sized,
    {
        self.ids.get(row).copied()
    }

    /// Gives a row new content, which no other row may have. The old content is then unknown.
    pub(crate) fn replace(&mut self, id: I, row: T) {
        self.ids.remove(&self.table[id]);
        self.ids.insert(row.clone(), id);
        self.table[id] = row;
    }

    pub fn intern<Q>(&mut self, row: &Q) -> I
    where
        T: Borrow<Q>,
        Q: Eq + Hash + ToOwned<Owned = T> + ?Sized,
    {
        self.find(row).unwrap_or_else(|| {
            let id = self.table.push(row.to_owned());
            self.ids.insert(row.to_owned(), id);
            id
        })
    }
}

impl<I: Id, T> Index<I> for Interner<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.table[id]
    }
}

/// A range of consecutive positions in a vector, stored in 32 bits each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub fn new(rows: Range<usize>) -> Self {
        Span { start: rows.start as u32, end: rows.end as u32 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}
